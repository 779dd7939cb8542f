// The bridge's part in `gemini -p`, which keeps Gemini's own turn loop.
import { installHttpHooks } from "./http.mjs";
import { restrictTools } from "./restrictions.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

const FORWARDED_EVENTS = ["finished", "invalid_stream", "context_window_will_overflow"];

/** @param {import("./restrictions.mjs").Restrictions} restrictions */
export function installHeadless(restrictions) {
  wrapFunction(gemini.Config.prototype, "initialize", async function (initialize) {
    await initialize();
    await restrictTools(this, restrictions, (update) => writeEvent("update", update)).catch(
      (error) => {
        throw new gemini.FatalInputError(error.message);
      },
    );
  });
  // Gemini exits without waiting for its output, which loses the last events after a large one.
  Reflect.get(process.stdout, "_handle")?.setBlocking?.(true);
  // Gemini's stream-json does not say why a response ended. This adds those events to it.
  const { stdout } = gemini.createWorkingStdio();
  /** @type {(type: string, value: unknown) => void} */
  const writeEvent = (type, value) => stdout.write(`${JSON.stringify({ type, value })}\n`);
  installHttpHooks((networkError) => writeEvent("network_error", networkError ?? null));
  wrapFunction(gemini.GeminiClient.prototype, "sendMessageStream", async function* (send, ...args) {
    const stream = send(...args);
    for (;;) {
      const { done, value: event } = await stream.next();
      if (done) return event;
      if (FORWARDED_EVENTS.includes(event.type)) writeEvent(event.type, event.value);
      yield event;
    }
  });
}

// Hooks on Gemini's HTTP client.
import { subscribe } from "node:diagnostics_channel";

import { currentSession } from "./context.mjs";
import { wrapFunction } from "./symbols.mjs";

export function installHttpHooks() {
  // Gemini reports every network failure as "fetch failed", and drops its cause.
  wrapFunction(globalThis, "fetch", async (fetch, ...args) => {
    const turn = currentSession.getStore()?.turn;
    try {
      const response = await fetch(...args);
      if (turn) turn.networkError = undefined;
      return response;
    } catch (/** @type {any} */ error) {
      let cause = error;
      while (cause.cause ?? cause.errors?.[0]) cause = cause.cause ?? cause.errors[0];
      if (turn && cause !== error) {
        const isProxied = Boolean(turn.session.config.getProxy());
        turn.networkError = { code: String(cause.code ?? ""), message: cause.message, isProxied };
      }
      throw error;
    }
  });

  // Gemini's copy of undici fails an assertion if a server disconnects while the parser is paused
  // for a slow reader. The whole response has been parsed by then, so the parser can resume.
  subscribe("undici:client:connected", (/** @type {any} */ { socket }) => {
    socket.prependListener("end", () => {
      const key = Object.getOwnPropertySymbols(socket).find(
        ({ description }) => description === "parser",
      );
      const parser = key && socket[key];
      if (!parser?.paused || parser.shouldKeepAlive) return;
      parser.resume();
      if (parser.paused && parser.ptr) {
        // A body with no stated length pauses again at once.
        parser.llhttp.llhttp_resume(parser.ptr);
        parser.paused = false;
      }
    });
  });
}

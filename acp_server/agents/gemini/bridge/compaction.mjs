// Reports Gemini's compression of the chat, manual or automatic, as ACP compaction updates.
import { AsyncLocalStorage } from "node:async_hooks";
import { randomUUID } from "node:crypto";

import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/** Gemini tries before each request. Only an attempt that calls the model or changes the chat is reported. */
/** @type {AsyncLocalStorage<Compaction>} */
const currentCompaction = new AsyncLocalStorage();

export function installCompactionHooks() {
  wrapFunction(
    gemini.GeminiClient.prototype,
    "tryCompressChat",
    async (compress, promptId, isForced, signal) => {
      const session = currentSession.getStore();
      if (!session) return compress(promptId, isForced, signal);
      const compaction = new Compaction(session);
      try {
        const result = await currentCompaction.run(
          compaction,
          compress,
          promptId,
          isForced,
          signal,
        );
        compaction.finish(result);
        return result;
      } catch (error) {
        compaction.fail(signal?.aborted ? undefined : "The request for a summary failed.");
        throw error;
      }
    },
  );
  wrapFunction(gemini.BaseLlmClient.prototype, "generateContent", async (generate, request) => {
    const compaction = currentCompaction.getStore();
    if (!compaction || request.role !== gemini.LlmRole.UTILITY_COMPRESSOR) return generate(request);
    compaction.start();
    const response = await generate(request);
    compaction.summary = gemini.getResponseText(response)?.trim() || compaction.summary;
    return response;
  });
}

class Compaction {
  summary = "";
  #id = randomUUID();
  #isStarted = false;
  #session;

  /** @param {import("./session.mjs").Session} session */
  constructor(session) {
    this.#session = session;
  }

  start() {
    if (!this.#isStarted) this.#send({ status: "in_progress" });
    this.#isStarted = true;
  }

  /** @param {{compressionStatus: number, originalTokenCount: number, newTokenCount: number}} result */
  finish({ compressionStatus, originalTokenCount: tokensBefore, newTokenCount: tokensAfter }) {
    const status = gemini.CompressionStatus[compressionStatus];
    if (status === "COMPRESSED" || status === "CONTENT_TRUNCATED") {
      const summary = this.summary ? [{ type: "text", text: this.summary }] : undefined;
      this.#send({
        status: "completed",
        summary,
        _meta: { broker: { tokensBefore, tokensAfter } },
      });
      this.#session.sendContextUsage(tokensAfter);
    } else if (tokensAfter > tokensBefore) {
      this.fail(
        `The summary would grow the context from ${tokensBefore} to ${tokensAfter} tokens.`,
      );
    } else this.fail("The model returned no usable summary.");
  }

  /** @param {string} [error] Omitted if the turn was cancelled. */
  fail(error) {
    if (this.#isStarted) this.#send({ status: error ? "failed" : "cancelled", error });
  }

  /** @param {object} fields */
  #send(fields) {
    const compactionId = this.#id;
    this.#session.sendUpdate({ sessionUpdate: "compaction_update", compactionId, ...fields });
  }
}

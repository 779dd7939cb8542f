// One prompt: model requests and tool batches in turn, until the model stops calling tools.
import { randomUUID } from "node:crypto";

import { resolvePrompt } from "./attachments.mjs";
import { runCommand } from "./commands.mjs";
import { INTERNAL_ERROR, RpcError } from "./connection.mjs";
import { gemini } from "./symbols.mjs";
import { ToolCalls } from "./tool_calls.mjs";

/**
 * What the daemon passes as `_meta.gemini` on a prompt.
 * @typedef {object} TurnOptions
 * @property {string} [preamble] Text for the model ahead of the prompt.
 * @property {Record<string, number>} [sessionUsage] The token counts of the earlier turns.
 * @property {import("./restrictions.mjs").Restrictions} [restrictions]
 */

/** With these statuses the API refuses the content, which it would refuse in every later turn. */
const REJECTED_CONTENT_STATUSES = [400, 413];

export class Turn {
  /** The cause of the last failed request. @type {object | undefined} */
  networkError;
  promptId = randomUUID();
  #abortController = new AbortController();
  /** Blocks that wait for the next request. Undefined once the turn is over. @type {any[] | undefined} */
  #steering = [];
  #usage = {
    inputTokens: 0,
    outputTokens: 0,
    thoughtTokens: 0,
    cachedReadTokens: 0,
    totalTokens: 0,
  };
  /** Facts about the end of the turn, which the daemon turns into a stop reason or an error. */
  outcome = {
    isContextCleared: false,
    calledModel: false,
    finishReason: "",
    invalidStream: "",
    isBlockedByHook: false,
  };
  #model = "";

  /** @param {import("./session.mjs").Session} session @param {TurnOptions} options */
  constructor(session, options) {
    this.session = session;
    this.signal = this.#abortController.signal;
    this.isUnattended = Boolean(options.restrictions);
    this.toolCalls = new ToolCalls(this);
    this.options = options;
  }

  cancel() {
    this.#abortController.abort();
  }

  /** Queues `blocks` for the next request. Returns false if there will be none. @param {any[]} blocks */
  addSteering(blocks) {
    if (!this.#steering || this.signal.aborted) return false;
    this.#steering.push(...blocks);
    return true;
  }

  dispose() {
    this.toolCalls.dispose();
  }

  /** @param {string} method @param {object} params @param {AbortSignal} [signal] */
  sendRequest(method, params, signal = this.signal) {
    const { host, id } = this.session;
    return host.connection.sendRequest(method, { sessionId: id, ...params }, signal);
  }

  /** @param {any} retry */
  onRetry({ attempt, maxAttempts, delayMs, error, status }) {
    const { networkError } = this;
    const params = {
      attempt,
      maxAttempts,
      delayMs,
      message: error,
      httpStatus: status,
      networkError,
    };
    this.session.sendNotification("_gemini/retry", params);
  }

  /** Returns the response to `session/prompt`. @param {any[]} blocks */
  async run(blocks) {
    /** @type {(parts: any[], displayParts?: any[]) => Promise<string>} */
    const runLoop = (...args) =>
      gemini.promptIdContext.run(this.promptId, () => this.#runLoop(...args));
    let stopReason = "end_turn";
    try {
      const expanded = await runCommand(this, blocks);
      if (expanded) {
        const parts = await resolvePrompt(this, expanded);
        const { preamble } = this.options;
        const typedParts = blocks
          .filter(({ type }) => type === "text")
          .map(({ text }) => ({ text }));
        const request = preamble ? [{ text: preamble }, ...parts] : parts;
        const hasMedia = parts.some((part) => part.inlineData);
        const displayParts = hasMedia || !typedParts.length ? undefined : typedParts;
        stopReason = await runLoop(request, displayParts);
      }
      while (this.#steering?.length && !this.signal.aborted) {
        stopReason = await runLoop(await this.#takeSteering());
      }
    } catch (error) {
      if (!this.signal.aborted) throw error;
    } finally {
      this.#steering = undefined;
    }
    if (this.signal.aborted) stopReason = "cancelled";
    return { stopReason, usage: this.#usage, _meta: { gemini: this.outcome } };
  }

  /** Returns the stop reason. @type {(parts: any[], displayParts?: any[]) => Promise<string>} */
  async #runLoop(parts, displayParts) {
    const { config } = this.session;
    const client = config.getGeminiClient();
    const historyBefore = [...client.getChat().agentHistory.get()];
    this.outcome.calledModel = true;
    for (;;) {
      const { requests, stopReason } = await this.#streamResponse(parts, displayParts).catch(
        (error) => {
          const httpStatus = gemini.getErrorStatus(error);
          if (error.overflow || REJECTED_CONTENT_STATUSES.includes(httpStatus))
            client.setHistory(historyBefore);
          const data = { httpStatus, networkError: this.networkError, overflow: error.overflow };
          throw new RpcError(INTERNAL_ERROR, error.message, { gemini: data });
        },
      );
      if (stopReason || !requests.length || this.signal.aborted) return stopReason ?? "end_turn";

      const calls = await this.toolCalls.schedule(requests);
      client.getChat().recordCompletedToolCalls(this.#model || config.getModel(), calls);
      await gemini.recordToolCallInteractions(config, calls);
      parts = calls.flatMap((call) => call.response.responseParts);
      displayParts = undefined;
      const stoppedCall = calls.find((call) => call.response.errorType === "stop_execution");
      if (stoppedCall)
        this.session.sendNotice(
          "warning",
          "A hook stopped the turn.",
          stoppedCall.response.error.message,
        );
      if (stoppedCall || this.signal.aborted) {
        if (parts.length) await client.addHistory({ role: "user", parts });
        return "end_turn";
      }
      // In a message of its own, Gemini would tell the model that its response was interrupted.
      parts.push(...(await this.#takeSteering()));
    }
  }

  #takeSteering() {
    return resolvePrompt(this, this.#steering?.splice(0) ?? []);
  }

  /**
   * Sends one request to the model, and relays its response.
   * @type {(parts: any[], displayParts?: any[]) => Promise<{requests: any[], stopReason?: string}>}
   */
  async #streamResponse(parts, displayParts) {
    const { session } = this;
    const client = session.config.getGeminiClient();
    const stream = client.sendMessageStream(
      parts,
      this.signal,
      this.promptId,
      undefined,
      displayParts,
    );
    /** @type {any[]} */
    let requests = [];
    let stopReason;
    // The stream is always read to its end, which is where Gemini releases its lock on the chat.
    let failure;
    this.outcome.finishReason = "";
    for await (const { type, value } of stream) {
      switch (type) {
        case "content":
          this.#sendChunk("agent_message_chunk", value);
          break;
        case "citation":
          this.#sendChunk("agent_message_chunk", `\n\n${value}`);
          break;
        case "thought":
          this.#sendChunk(
            "agent_thought_chunk",
            value.subject ? `**${value.subject}**\n${value.description}` : value.description,
          );
          break;
        case "tool_call_request":
          requests.push(value);
          break;
        case "retry":
          requests = [];
          session.sendNotification("_gemini/stream_restarted", {});
          break;
        case "model_info":
          this.#model = value;
          break;
        case "finished":
          this.outcome.finishReason = value.reason;
          if (value.usageMetadata) this.#addUsage(value.usageMetadata);
          break;
        case "invalid_stream":
          requests = [];
          this.outcome.invalidStream = value.type;
          break;
        case "loop_detected":
          session.sendNotice(
            "warning",
            "The turn was stopped.",
            "Gemini detected that the model is in a loop.",
          );
          stopReason = "max_turn_requests";
          break;
        case "max_session_turns":
          stopReason = "max_turn_requests";
          break;
        case "agent_execution_stopped":
        case "agent_execution_blocked":
          session.sendNotice("warning", `A hook ${type.split("_")[2]} the turn.`, value.reason);
          this.outcome.isBlockedByHook = true;
          if (type.endsWith("stopped")) stopReason = "end_turn";
          break;
        case "context_window_will_overflow":
          failure = Object.assign(new Error("The request exceeds the context window."), {
            overflow: value,
          });
          break;
        case "error":
          failure = Object.assign(new Error(value.error.message), { status: value.error.status });
          break;
      }
    }
    if (failure) throw failure;
    return { requests, stopReason };
  }

  /** @type {(sessionUpdate: string, text: string) => void} */
  #sendChunk(sessionUpdate, text) {
    this.session.sendUpdate({ sessionUpdate, content: { type: "text", text } });
  }

  /** @param {Record<string, number | undefined>} counts */
  #addUsage(counts) {
    const {
      promptTokenCount: input = 0,
      candidatesTokenCount: output = 0,
      thoughtsTokenCount: thoughts = 0,
    } = counts;
    const usage = this.#usage;
    usage.inputTokens += input;
    usage.outputTokens += output;
    usage.thoughtTokens += thoughts;
    usage.cachedReadTokens += counts.cachedContentTokenCount ?? 0;
    usage.totalTokens += input + output + thoughts;
    this.session.sendContextUsage(input + output, this.#model);
  }
}

// Runs a turn's tool calls on Gemini's scheduler, and reports their states as ACP updates.
import { randomUUID } from "node:crypto";
import { stripVTControlCharacters } from "node:util";

import { requestDecision } from "./confirmations.mjs";
import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";
import {
  describeResult,
  describeSubagentSteps,
  toPlanEntries,
  describeToolCall,
  toTextContent,
} from "./tool_content.mjs";

const OUTPUT_INTERVAL_MS = 100;
/** How much of a running command's output an update carries as `content`, and as new output. */
const MAX_TAIL_LENGTH = 8 * 1024;
const MAX_DELTA_LENGTH = 256 * 1024;
const TIMEOUT_PATTERN = /^Command was automatically cancelled.*/;

/**
 * @typedef {object} CallState
 * @property {string} name
 * @property {string} status The scheduler's status when it was last reported.
 * @property {string} [correlationId] Identifies the open confirmation.
 * @property {AbortController} [confirmation] Withdraws the open permission request.
 * @property {string} [command] The command line of a shell call.
 * @property {AbortController} [cancellation] Stops a shell call's command.
 * @property {string} [rejectionReason]
 * @property {boolean} [showsPlan] The content is a plan, which the result must not replace.
 * @property {string} [steps] The steps of a subagent when they were last reported.
 * @property {string} tail
 * @property {string} unsentOutput
 * @property {NodeJS.Timeout} [outputTimer]
 * @property {{exitCode: number | null, signal: number | null}} [exitStatus]
 */

/** Adds the user's reason to the result that the model gets for a rejected call. */
export function installRejectionHook() {
  wrapFunction(gemini.SchedulerStateManager.prototype, "toCancelled", (cancel, call, cause) => {
    const state = currentSession.getStore()?.turn?.toolCalls.getState(call.request.callId);
    const reason = state?.rejectionReason;
    return cancel(call, reason ? `${cause} The user says: ${reason}` : cause);
  });
}

export class ToolCalls {
  /** @type {Map<string, CallState>} */
  #calls = new Map();
  /** Permission requests go out one at a time, as in the terminal. @type {Promise<unknown>} */
  #lastPermissionRequest = Promise.resolve();
  #subscription = new AbortController();
  #turn;
  #scheduler;

  /** @param {import("./turn.mjs").Turn} turn */
  constructor(turn) {
    const { config } = turn.session;
    const messageBus = config.getMessageBus();
    this.#turn = turn;
    this.#scheduler = new gemini.Scheduler({
      context: config,
      messageBus,
      getPreferredEditor: () => undefined,
      schedulerId: "root",
      cancelAllQueuedOnCancel: false,
    });
    // The schedulers of subagents publish on the same bus.
    messageBus.subscribe(
      gemini.MessageBusType.TOOL_CALLS_UPDATE,
      (/** @type {{toolCalls: any[]}} */ { toolCalls }) =>
        toolCalls.forEach((call) => this.#report(call)),
      { signal: this.#subscription.signal },
    );
  }

  /** Returns the completed calls. @type {(requests: any[]) => Promise<any[]>} */
  schedule(requests) {
    // A model may reuse the id of a call in an earlier response.
    for (const { callId } of requests) this.#calls.delete(callId);
    return this.#scheduler.schedule(requests, this.#turn.signal);
  }

  dispose() {
    this.#subscription.abort();
    this.#scheduler.dispose();
    for (const state of this.#calls.values()) {
      clearTimeout(state.outputTimer);
      state.confirmation?.abort();
    }
    this.#calls.clear();
  }

  /** @param {string} callId */
  getState(callId) {
    return this.#calls.get(callId);
  }

  /** @param {string} callId */
  getToolName(callId) {
    return this.#calls.get(callId)?.name;
  }

  /** @type {(callId: string, text: string) => void} */
  appendOutput(callId, text) {
    const state = this.#calls.get(callId);
    if (state?.status !== "executing") return;
    state.unsentOutput = (state.unsentOutput + text).slice(-MAX_DELTA_LENGTH);
    if (!state.outputTimer) this.#sendOutput(callId, state);
  }

  /** @type {(callId: string, event: {exitCode: number | null, signal: number | null}) => void} */
  setExitStatus(callId, { exitCode, signal }) {
    const state = this.#calls.get(callId);
    if (state) state.exitStatus = { exitCode, signal };
  }

  /**
   * Asks for permission for an action that is no tool call of the model's.
   * @type {(toolCall: object) => Promise<boolean>}
   */
  async confirmAction(toolCall) {
    const toolCallId = `action-${randomUUID()}`;
    this.#send(toolCallId, { ...toolCall, sessionUpdate: "tool_call", status: "pending" });
    const options = [
      { optionId: "proceed_once", name: "Allow", kind: "allow_once" },
      { optionId: "cancel", name: "Reject", kind: "reject_once" },
    ];
    const params = { toolCall: { toolCallId, ...toolCall }, options };
    const { outcome } = await this.#turn.sendRequest("session/request_permission", params);
    const isAllowed = outcome.optionId === "proceed_once";
    this.#send(toolCallId, { status: isAllowed ? "completed" : "failed" });
    return isAllowed;
  }

  /** @type {(toolCallId: string, fields: object) => void} */
  #send(toolCallId, fields) {
    this.#turn.session.sendUpdate({ sessionUpdate: "tool_call_update", toolCallId, ...fields });
  }

  /** @type {(callId: string, state: CallState) => void} */
  #sendOutput(callId, state) {
    clearTimeout(state.outputTimer);
    state.outputTimer = undefined;
    if (!state.unsentOutput) return;
    const data = state.unsentOutput;
    state.unsentOutput = "";
    state.tail = (state.tail + data).slice(-MAX_TAIL_LENGTH);
    const content = toTextContent(stripVTControlCharacters(state.tail));
    this.#send(callId, { content, _meta: { terminal_output: { terminal_id: callId, data } } });
    state.outputTimer = setTimeout(() => this.#sendOutput(callId, state), OUTPUT_INTERVAL_MS);
  }

  /** Sends what has changed about a call in the scheduler's snapshot. @param {any} call */
  #report(call) {
    const { callId, name } = call.request;
    const isShell = name === "run_shell_command";
    let state = this.#calls.get(callId);
    if (!state) {
      this.#calls.set(callId, (state = { name, status: "validating", tail: "", unsentOutput: "" }));
      const fields = describeToolCall(call);
      const _meta = { ...fields._meta, ...(isShell && { terminal_info: { terminal_id: callId } }) };
      this.#send(callId, { sessionUpdate: "tool_call", ...fields, status: "pending", _meta });
    }
    const steps = describeSubagentSteps(call.liveOutput);
    if (steps && steps !== state.steps) {
      state.steps = steps;
      this.#send(callId, { content: toTextContent(steps) });
    }
    if (state.status === call.status && state.correlationId === call.correlationId) return;
    state.confirmation?.abort();
    Object.assign(state, { name, status: call.status, correlationId: call.correlationId });

    if (call.status === "awaiting_approval") {
      const { signal } = (state.confirmation = new AbortController());
      this.#lastPermissionRequest = this.#lastPermissionRequest.then(() =>
        this.#confirm(call, state, signal),
      );
    } else if (call.status === "executing") {
      const { title, rawInput, _meta } = describeToolCall(call); // A hook may change the input.
      if (isShell) {
        state.command = rawInput.command;
        state.cancellation = new AbortController();
      }
      this.#send(callId, {
        status: "in_progress",
        ...(call.request.inputModifiedByHook && { title, rawInput }),
        ...(isShell && { _meta: { broker: { ..._meta.broker, canCancel: true } } }),
      });
    } else if (call.response) {
      // A client that shows the command as a terminal does not get the result's text.
      const [timeoutLine] = TIMEOUT_PATTERN.exec(String(call.response.resultDisplay)) ?? [];
      if (isShell && timeoutLine) state.unsentOutput += `\n${timeoutLine}\n`;
      this.#sendOutput(callId, state);
      clearTimeout(state.outputTimer);
      const result = describeResult(call, state);
      this.#send(callId, state.showsPlan ? { ...result, content: undefined } : result);
      const { todos } = call.response.resultDisplay ?? {};
      if (todos && !call.request.parentCallId)
        this.#turn.session.sendUpdate({ sessionUpdate: "plan", entries: toPlanEntries(todos) });
    }
  }

  /** @type {(call: any, state: CallState, signal: AbortSignal) => Promise<void>} */
  async #confirm(call, state, signal) {
    if (signal.aborted) return;
    // A request that failed or was withdrawn counts as rejected.
    const { outcome, payload, reason } = await requestDecision(this.#turn, call, signal).catch(
      () => /** @type {import("./confirmations.mjs").Decision} */ ({ outcome: "cancel" }),
    );
    state.rejectionReason = reason;
    if (reason && call.request.parentCallId) {
      // A subagent gets a fixed text for any rejection, so the reason goes to the main model.
      const text = `I rejected the subagent's ${call.request.name} call: ${reason}`;
      this.#turn.addSteering([{ type: "text", text }]);
    }
    state.showsPlan = call.confirmationDetails.type === "exit_plan_mode";
    await this.#turn.session.config.getMessageBus().publish({
      type: gemini.MessageBusType.TOOL_CONFIRMATION_RESPONSE,
      correlationId: call.correlationId,
      confirmed: outcome !== "cancel",
      outcome,
      payload,
    });
  }
}

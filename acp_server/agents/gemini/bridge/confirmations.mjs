// Asks the user what a tool call waits for: an approval, a plan's review, or answers to questions.
import fs from "node:fs/promises";

import { gemini } from "./symbols.mjs";
import { describeConfirmation, describeToolCall, toTextContent } from "./tool_content.mjs";

/** @typedef {import("./turn.mjs").Turn} Turn */
/**
 * @typedef {object} Decision
 * @property {string} outcome One of Gemini's confirmation outcomes.
 * @property {object} [payload]
 * @property {string} [reason] The user's reason for a rejection.
 */

const YES_NO_OPTIONS = [{ label: "Yes" }, { label: "No" }];

/** @type {(turn: Turn, call: any, signal: AbortSignal) => Promise<Decision>} */
export function requestDecision(turn, call, signal) {
  const { type } = call.confirmationDetails;
  if (type === "ask_user") return askQuestions(turn, call, signal);
  if (type === "exit_plan_mode") return reviewPlan(turn, call, signal);
  return requestPermission(turn, call, describeConfirmation(call), listOptions(turn, call), signal);
}

/** @type {(turn: Turn, call: any, content: object[], options: object[], signal: AbortSignal) => Promise<Decision>} */
async function requestPermission(turn, call, content, options, signal) {
  const toolCallId = call.request.callId;
  if (content.length)
    turn.session.sendUpdate({ sessionUpdate: "tool_call_update", toolCallId, content });
  const toolCall = { toolCallId, ...describeToolCall(call), status: "pending", content };
  const params = { toolCall, options };
  const response = await turn.sendRequest("session/request_permission", params, signal);
  const outcome = response.outcome.optionId ?? "cancel";
  return outcome === "cancel" ? toRejection(response) : { outcome };
}

/** @type {(response: any) => Decision} */
function toRejection(response) {
  const reason = response._meta?.broker?.reason;
  return { outcome: "cancel", reason: typeof reason === "string" ? reason.trim() : undefined };
}

/** Returns Gemini's options, with names that state what they allow. @type {(turn: Turn, call: any) => object[]} */
function listOptions({ session }, { request, invocation, confirmationDetails: details }) {
  const { enablePermanentToolApproval } = session.host.settings.merged.security;
  /** @type {any[]} */
  const options = gemini.toPermissionOptions(details, session.config, enablePermanentToolApproval);
  return options.map((option) => {
    if (option.kind !== "allow_always" || details.type === "mcp") return option;
    const isPermanent = option.optionId === "proceed_always_and_save";
    const rule = invocation.getPolicyUpdateOptions?.(option.optionId);
    let scope = `\`${request.name}\`${rule?.argsPattern ? " on this target" : ""}`;
    if (details.type === "edit") scope = isPermanent ? `edits of ${details.fileName}` : "edits";
    if (details.type === "exec") {
      const prefixes = new Set([rule?.commandPrefix ?? details.rootCommands].flat());
      scope = [...prefixes].map((prefix) => `\`${prefix} …\``).join(", ");
    }
    const duration = isPermanent ? "all sessions" : "this session";
    return { ...option, name: `Always allow ${scope} in ${duration}` };
  });
}

/** @type {(turn: Turn, call: any, signal: AbortSignal) => Promise<Decision>} */
async function reviewPlan(turn, call, signal) {
  const { config } = turn.session;
  const plan = await fs.readFile(call.confirmationDetails.planPath, "utf8");
  // The id of an approval is the mode in which the session continues.
  const options = [
    { optionId: "default", name: "Approve, and ask before edits", kind: "allow_once" },
    ...(config.isTrustedFolder()
      ? [{ optionId: "autoEdit", name: "Approve, and allow edits", kind: "allow_always" }]
      : []),
    { optionId: "cancel", name: "Continue planning", kind: "reject_once" },
  ];
  const decision = await requestPermission(turn, call, toTextContent(plan), options, signal);
  if (decision.outcome === "cancel") return decision;
  return { outcome: "proceed_once", payload: { approved: true, approvalMode: decision.outcome } };
}

/** @type {(turn: Turn, call: any, signal: AbortSignal) => Promise<Decision>} */
async function askQuestions(turn, call, signal) {
  /** @type {any[]} */
  const questions = call.confirmationDetails.questions;
  const params = {
    toolCallId: call.request.callId,
    mode: "form",
    message: questions.map(({ question }) => question).join("\n\n"),
    requestedSchema: buildForm(questions),
  };
  const response = await turn.sendRequest("elicitation/create", params, signal);
  if (response.action !== "accept") return toRejection(response);
  const answers = questions.flatMap((_, index) => {
    const values = [`q${index}`, `q${index}_other`].flatMap((key) => response.content?.[key] || []);
    return values.length ? [[index, values.join(", ")]] : [];
  });
  return { outcome: "proceed_once", payload: { answers: Object.fromEntries(answers) } };
}

/** Returns the schema of an elicitation. Each choice has a text field beside it. @param {any[]} questions */
function buildForm(questions) {
  /** @type {Record<string, object>} */
  const properties = {};
  const required = [];
  for (const [index, { type, header, question, options, multiSelect }] of questions.entries()) {
    const key = `q${index}`;
    const field = { type: "string", title: header, description: question };
    if (type === "text") {
      properties[key] = field;
      required.push(key);
      continue;
    }
    const choices = (type === "yesno" ? YES_NO_OPTIONS : options).map(
      (/** @type {any} */ { label, description }) => ({ const: label, title: label, description }),
    );
    properties[key] =
      multiSelect && type !== "yesno"
        ? { ...field, type: "array", items: { anyOf: choices } }
        : { ...field, oneOf: choices };
    properties[`${key}_other`] = { type: "string", title: "Other" };
  }
  return { type: "object", properties, required };
}

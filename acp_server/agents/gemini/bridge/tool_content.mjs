// Converts the scheduler's calls to the fields of ACP tool calls. No I/O.
import { gemini } from "./symbols.mjs";

/** The end of a longer result is shown. Gemini saves the whole for the model. */
const MAX_RESULT_LENGTH = 256 * 1024;

/** @type {(text: string | undefined) => object[]} */
export const toTextContent = (text) =>
  text ? [{ type: "content", content: { type: "text", text } }] : [];

/** @param {any} edit A confirmation or a result of an edit tool. */
function toDiffContent({ filePath, fileName, originalContent, newContent, isNewFile }) {
  const kind = !originalContent ? "add" : newContent === "" ? "delete" : "modify";
  const oldText = isNewFile ? null : originalContent;
  return [
    { type: "diff", path: filePath ?? fileName, oldText, newText: newContent, _meta: { kind } },
  ];
}

/** @param {any} call */
export function describeToolCall({ request, tool, invocation }) {
  const { name, args, parentCallId } = request;
  return {
    name,
    title:
      invocation?.getDisplayTitle?.() || invocation?.getDescription() || tool?.displayName || name,
    kind: tool ? gemini.toAcpToolKind(tool.kind) : "other",
    ...(name === "exit_plan_mode" && { title: "Approve the plan", kind: "switch_mode" }),
    rawInput: args,
    locations: invocation?.toolLocations() ?? [],
    _meta: { broker: { tool: name, parentToolCallId: parentCallId } },
  };
}

/** Returns the content of a permission request. @param {any} call */
export function describeConfirmation({ confirmationDetails: details, invocation }) {
  return [
    ...(details.type === "edit" ? toDiffContent(details) : []),
    ...toTextContent(details.systemMessage),
    ...toTextContent(invocation.getExplanation?.()),
  ];
}

/** Returns a list of the latest steps, if `progress` is a subagent's. @param {any} progress */
export function describeSubagentSteps(progress) {
  if (!progress?.isSubagentProgress) return undefined;
  /** @param {any} step */
  const describeStep = ({ type, content, displayName = content, description = "", status }) =>
    type === "thought" ? content : `${displayName} ${description} (${status})`;
  return progress.recentActivity
    .map((/** @type {any} */ step) => `- ${describeStep(step).replace(/\s+/g, " ")}`)
    .join("\n");
}

/** ACP has no status for a cancelled or blocked todo. @param {{description: string, status: string}[]} todos */
export function toPlanEntries(todos) {
  return todos
    .filter(({ status }) => status !== "cancelled")
    .map(({ description, status }) => ({
      content: status === "blocked" ? `${description} (blocked)` : description,
      priority: "medium",
      status: status === "blocked" ? "pending" : status,
    }));
}

/**
 * Returns the last update of a call.
 * @param {any} call
 * @param {import("./tool_calls.mjs").CallState} state
 */
export function describeResult({ request, status, response, outcome }, state) {
  const { exitStatus, rejectionReason, cancellation } = state;
  const { resultDisplay: display, error, errorType } = response;
  const isRejected = status === "cancelled" && outcome === "cancel";
  const isCancelled = !isRejected && (status === "cancelled" || cancellation?.signal.aborted);
  let content;
  if (error) content = toTextContent(error.message);
  else if (isRejected)
    content = toTextContent(
      `The user rejected this call${rejectionReason ? `: ${rejectionReason}` : "."}`,
    );
  else if (typeof display === "string") {
    const isTruncated = display.length > MAX_RESULT_LENGTH;
    content = toTextContent(
      isTruncated ? `[truncated]\n${display.slice(-MAX_RESULT_LENGTH)}` : display,
    );
  } else if (display?.fileDiff !== undefined)
    content = status === "success" ? toDiffContent(display) : [];
  else content = toTextContent(display?.summary ?? display?.result);

  const isDenied = errorType === "policy_violation" || errorType === "tool_not_registered";
  const terminalExit = exitStatus && {
    terminal_id: request.callId,
    exit_code: exitStatus.exitCode,
    signal: exitStatus.signal?.toString(),
  };
  return {
    status:
      status === "success" &&
      !isCancelled &&
      (exitStatus?.exitCode ?? 0) === 0 &&
      !exitStatus?.signal
        ? "completed"
        : "failed",
    content: exitStatus?.exitCode
      ? [...content, ...toTextContent(`Exit code: ${exitStatus.exitCode}`)]
      : content,
    rawOutput: exitStatus && {
      exitCode: exitStatus.exitCode,
      signal: exitStatus.signal ?? undefined,
    },
    _meta: {
      broker: {
        tool: request.name,
        parentToolCallId: request.parentCallId,
        denied: isDenied || undefined,
        rejected: isRejected || undefined,
        cancelled: isCancelled || undefined,
      },
      terminal_exit: terminalExit,
    },
  };
}

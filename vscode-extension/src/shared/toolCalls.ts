// Values derived from a merged tool call.
import type * as acp from "@agentclientprotocol/sdk";
import { getBrokerMeta } from "./content";

const MAX_OUTPUT_LENGTH = 20_000;

export function getDiffs(call: acp.ToolCallUpdate): acp.Diff[] {
  return (call.content ?? []).filter((item) => item.type === "diff");
}

/** Returns the call's status, or the reason why it did not complete if that is not an error. */
export function getDisplayStatus(call: acp.ToolCallUpdate) {
  const meta = getBrokerMeta(call);
  const reason = (["denied", "rejected", "cancelled"] as const).find((key) => meta[key]);
  return reason ?? call.status ?? "pending";
}

/** Returns whether the call asks to approve a plan, which is its text content. */
export function isPlanCall(call: acp.ToolCallUpdate): boolean {
  return call.kind === "switch_mode";
}

/** Returns the command line of an `execute` call, or undefined if `rawInput` has none. */
export function getCommand(call: acp.ToolCallUpdate): string | undefined {
  const { command } = (call.rawInput ?? {}) as { command?: unknown };
  return call.kind === "execute" && typeof command === "string" ? command : undefined;
}

/** Returns how the call's command ended, such as "exit 2" or "signal 15". */
export function formatExitStatus(call: acp.ToolCallUpdate): string | undefined {
  const result = (call.rawOutput ?? {}) as { exitCode?: unknown };
  const terminal = (call._meta?.terminal_exit ?? {}) as { exit_code?: unknown; signal?: unknown };
  const exitCode = result.exitCode ?? terminal.exit_code;
  if (typeof exitCode === "number") return `exit ${exitCode}`;
  return typeof terminal.signal === "string" ? `signal ${terminal.signal}` : undefined;
}

/** Returns when the extension host first saw the call running, in epoch milliseconds. */
export function getStartTime({ _meta }: acp.ToolCallUpdate): number | undefined {
  return typeof _meta?.startTime === "number" ? _meta.startTime : undefined;
}

/** Returns the call's text content. */
export function getContentText(call: acp.ToolCallUpdate): string {
  return (call.content ?? [])
    .flatMap((item) =>
      item.type === "content" && item.content.type === "text" ? [item.content.text] : [],
    )
    .join("\n");
}

/** Returns `text`, or an ellipsis and the last `MAX_OUTPUT_LENGTH` characters. */
export function truncateOutput(text: string): string {
  return text.length > MAX_OUTPUT_LENGTH ? `…${text.slice(-MAX_OUTPUT_LENGTH)}` : text;
}

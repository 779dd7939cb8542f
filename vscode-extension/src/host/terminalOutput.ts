// Accumulates the output of running commands. `_meta.terminal_output` has the escape sequences
// that the broker removes from a call's text content.
import type * as acp from "@agentclientprotocol/sdk";
import { truncateOutput } from "../shared/toolCalls";

export class TerminalOutput {
  private readonly textsByCallId = new Map<string, string>();

  /** Returns `update` with the output so far as text, in place of its `terminal` content. */
  inlineOutput<Update extends acp.ToolCallUpdate>(update: Update): Update {
    const { toolCallId, content, status } = update;
    const { terminal_output, ..._meta } = update._meta ?? {};
    const delta = (terminal_output as { data?: string } | undefined)?.data ?? "";
    const text = truncateOutput((this.textsByCallId.get(toolCallId) ?? "") + delta);
    if (status === "completed" || status === "failed") this.textsByCallId.delete(toolCallId);
    else if (delta) this.textsByCallId.set(toolCallId, text);
    if (!delta && !content?.some((item) => item.type === "terminal")) return update;
    const otherContent = content?.filter((item) => item.type !== "terminal") ?? [];
    const output = { type: "content", content: { type: "text", text } };
    return { ...update, content: [output, ...otherContent], _meta };
  }

  clear(): void {
    this.textsByCallId.clear();
  }
}

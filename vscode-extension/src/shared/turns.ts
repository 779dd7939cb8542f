// Values derived from a turn of the transcript.
import type * as acp from "@agentclientprotocol/sdk";
import { getBrokerMeta } from "./content";
import type { Turn, TurnItem } from "./transcript";

/** Returns the turn's first user message. Later ones are steering messages. */
export function getPrompt(turn: Turn): acp.ContentBlock[] {
  const message = turn.items.find((item) => item.type === "message" && item.role === "user");
  return message?.type === "message" ? message.content : [];
}

export function getToolCalls(turn: Turn): acp.ToolCallUpdate[] {
  return turn.items.flatMap((item) => (item.type === "tool_call" ? [item.call] : []));
}

/** Returns the calls that subagents made, by the id of the call that started the subagent. */
export function groupSubagentCalls(turn: Turn): Map<unknown, acp.ToolCallUpdate[]> {
  return Map.groupBy(getToolCalls(turn), (call) => getBrokerMeta(call).parentToolCallId);
}

/**
 * Returns the items to display, without subagent calls. A notice or a compaction update replaces
 * an earlier one with its id, in place.
 */
export function getVisibleItems(turn: Turn): TurnItem[] {
  const callIds = new Set<unknown>(getToolCalls(turn).map((call) => call.toolCallId));
  const itemsByKey = new Map<string | number, TurnItem>();
  for (const [index, item] of turn.items.entries()) {
    if (item.type === "tool_call" && callIds.has(getBrokerMeta(item.call).parentToolCallId))
      continue;
    itemsByKey.set((item.type === "update" && getUpdateKey(item.update)) || index, item);
  }
  return [...itemsByKey.values()];
}

function getUpdateKey(update: acp.SessionUpdate): string | undefined {
  if (update.sessionUpdate === "compaction_update") return `compaction ${update.compactionId}`;
  const noticeId = update.sessionUpdate === "notice" && getBrokerMeta(update).noticeId;
  return typeof noticeId === "string" ? `notice ${noticeId}` : undefined;
}

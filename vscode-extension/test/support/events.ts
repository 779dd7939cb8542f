// Factories for session updates.
import type * as acp from "@agentclientprotocol/sdk";
import {
  EMPTY_TRANSCRIPT,
  reduceTranscript,
  type ChatEvent,
  type Turn,
  type TurnEnd,
} from "../../src/shared/transcript";

export const TURN_START: ChatEvent = { sessionUpdate: "_broker/turn", state: "started" };
export const OTHER_AGENT = { name: "claude", title: "Claude", supportsRewind: false };
export const PERMISSION_OPTIONS: acp.PermissionOption[] = [
  { optionId: "always", name: "Always allow", kind: "allow_always" },
  { optionId: "once", name: "Allow", kind: "allow_once" },
  { optionId: "reject", name: "Reject", kind: "reject_once" },
];

export function createTurnEnd(end: TurnEnd = { stopReason: "end_turn" }): ChatEvent {
  return { sessionUpdate: "_broker/turn", state: "ended", ...end };
}

export function createAgentChunk(text: string): acp.SessionUpdate {
  return { sessionUpdate: "agent_message_chunk", content: { type: "text", text } };
}

export function createCommandCall(toolCallId: string, command: string): acp.SessionUpdate {
  return {
    sessionUpdate: "tool_call",
    toolCallId,
    title: command,
    name: "run_shell_command",
    kind: "execute",
    status: "in_progress",
    rawInput: { command },
  };
}

export function createCallUpdate(
  toolCallId: string,
  fields: Partial<acp.ToolCallUpdate>,
): acp.SessionUpdate {
  return { sessionUpdate: "tool_call_update", toolCallId, ...fields };
}

export function createOutput(text: string): acp.ToolCallContent[] {
  return [{ type: "content", content: { type: "text", text } }];
}

export function createNotice(title: string, noticeId?: string): acp.SessionUpdate {
  return { sessionUpdate: "notice", severity: "info", title, _meta: { broker: { noticeId } } };
}

export function reduceToTurns(...events: ChatEvent[]): Turn[] {
  return reduceTranscript(EMPTY_TRANSCRIPT, events).turns;
}

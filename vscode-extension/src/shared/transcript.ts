// Reduces session updates to a transcript, for the extension host and the webview.
// tests/fixtures/transcripts/README.md specifies the state and the merge rules.
import type * as acp from "@agentclientprotocol/sdk";

export interface TurnEnd {
  stopReason?: acp.StopReason;
  error?: { code?: number; message: string };
}

export interface TurnEvent extends TurnEnd {
  sessionUpdate: "_broker/turn";
  state: "started" | "ended";
  promptId?: string;
  turnId?: string;
  index?: number;
}

export interface RewoundEvent {
  sessionUpdate: "_broker/rewound";
  turnId: string;
  index: number;
}

export type ChatEvent = acp.SessionUpdate | TurnEvent | RewoundEvent;

export interface MessageItem {
  type: "message";
  role: "user" | "agent" | "thought";
  messageId?: string;
  content: acp.ContentBlock[];
}

export type TurnItem =
  | MessageItem
  | { type: "tool_call"; call: acp.ToolCallUpdate }
  | { type: "plan"; entries: acp.PlanEntry[] }
  | { type: "update"; update: acp.SessionUpdate };

export interface Turn {
  start?: Pick<TurnEvent, "promptId" | "turnId" | "index">;
  items: TurnItem[];
  end?: TurnEnd;
}

const STATE_UPDATE_KINDS = [
  "available_commands_update",
  "config_option_update",
  "current_mode_update",
  "session_info_update",
  "usage_update",
] as const;
const MESSAGE_ROLES = {
  user_message_chunk: "user",
  agent_message_chunk: "agent",
  agent_thought_chunk: "thought",
} as const;

type StateUpdate = Extract<ChatEvent, { sessionUpdate: (typeof STATE_UPDATE_KINDS)[number] }>;

export interface Transcript {
  turns: Turn[];
  /** The latest state update of each kind. */
  state: { [Update in StateUpdate as Update["sessionUpdate"]]?: Omit<Update, "sessionUpdate"> };
}

export const EMPTY_TRANSCRIPT: Transcript = { turns: [], state: {} };

/**
 * Returns `transcript` with `events` applied. The arguments are not modified, and unchanged turns
 * and items keep their object identity, so that components can be memoized.
 */
export function reduceTranscript(transcript: Transcript, events: ChatEvent[]): Transcript {
  const turns = [...transcript.turns];
  let { state } = transcript;
  for (const event of events) {
    if (isStateUpdate(event)) {
      const kind = event.sessionUpdate;
      const previous = kind === "session_info_update" ? state[kind] : undefined;
      state = { ...state, [kind]: { ...previous, ...omitKeys(event, "sessionUpdate") } };
    } else if (event.sessionUpdate === "_broker/rewound") {
      const index = turns.findIndex((turn) => (turn.start?.index ?? -1) >= event.index);
      if (index >= 0) turns.length = index;
    } else if (event.sessionUpdate === "_broker/turn" && event.state === "started") {
      turns.push({ start: omitKeys(event, "sessionUpdate", "state"), items: [] });
    } else {
      const openTurn = turns.at(-1)?.end ? undefined : turns.pop();
      const turn = openTurn ?? { items: [] };
      turns.push(
        event.sessionUpdate === "_broker/turn"
          ? { ...turn, end: omitKeys(event, "sessionUpdate", "state") }
          : { ...turn, items: reduceItems(turn.items, event) },
      );
    }
  }
  return { turns, state };
}

export function isStateUpdate(event: ChatEvent): event is StateUpdate {
  return (STATE_UPDATE_KINDS as readonly string[]).includes(event.sessionUpdate);
}

/** Returns `call` with `update` applied. If `call` is undefined, `update` creates the call. */
export function mergeToolCall(
  call: acp.ToolCallUpdate | undefined,
  update: acp.ToolCallUpdate,
): acp.ToolCallUpdate {
  const fields = omitKeys({ ...call, ...omitNulls(update) }, "sessionUpdate", "_meta");
  // `terminal_output` is a delta of a live stream, not a property of the call.
  const _meta = omitKeys({ ...call?._meta, ...omitNulls(update._meta ?? {}) }, "terminal_output");
  return Object.keys(_meta).length ? { ...fields, _meta } : fields;
}

function reduceItems(items: TurnItem[], update: acp.SessionUpdate): TurnItem[] {
  switch (update.sessionUpdate) {
    case "user_message_chunk":
    case "agent_message_chunk":
    case "agent_thought_chunk":
      return appendChunk(items, MESSAGE_ROLES[update.sessionUpdate], update);
    case "tool_call":
    case "tool_call_update": {
      const index = items.findLastIndex(
        (item) => item.type === "tool_call" && item.call.toolCallId === update.toolCallId,
      );
      const previous = items[index];
      const call = mergeToolCall(
        previous?.type === "tool_call" ? previous.call : undefined,
        update,
      );
      return upsertItem(items, index, { type: "tool_call", call });
    }
    case "plan": {
      const index = items.findIndex((item) => item.type === "plan");
      return upsertItem(items, index, { type: "plan", entries: update.entries });
    }
    default:
      return [...items, { type: "update", update }];
  }
}

function appendChunk(
  items: TurnItem[],
  role: MessageItem["role"],
  chunk: acp.ContentChunk,
): TurnItem[] {
  const messageId = chunk.messageId ?? undefined;
  const last = items.at(-1);
  if (last?.type !== "message" || last.role !== role || last.messageId !== messageId) {
    return [
      ...items,
      omitNulls<MessageItem>({ type: "message", role, messageId, content: [chunk.content] }),
    ];
  }
  const joined = role === "user" ? undefined : joinTextBlocks(last.content.at(-1), chunk.content);
  const content = joined ? last.content.with(-1, joined) : [...last.content, chunk.content];
  return items.with(-1, { ...last, content });
}

/** Returns the joined block, or undefined unless both are text blocks with equal attributes. */
function joinTextBlocks(
  first: acp.ContentBlock | undefined,
  second: acp.ContentBlock,
): acp.ContentBlock | undefined {
  if (first?.type !== "text" || second.type !== "text") return undefined;
  if (!isJsonEqual({ ...first, text: "" }, { ...second, text: "" })) return undefined;
  return { ...first, text: first.text + second.text };
}

/** Replaces the item at `index`, or appends `item` if `index` is -1. */
function upsertItem(items: TurnItem[], index: number, item: TurnItem): TurnItem[] {
  return index < 0 ? [...items, item] : items.with(index, item);
}

function isJsonEqual(left: unknown, right: unknown): boolean {
  if (!left || !right || typeof left !== "object" || typeof right !== "object")
    return left === right;
  return Object.keys({ ...left, ...right }).every((key) =>
    isJsonEqual(Reflect.get(left, key), Reflect.get(right, key)),
  );
}

function omitNulls<T extends object>(fields: T): T {
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => value != null)) as T;
}

function omitKeys<T extends object, Key extends string>(fields: T, ...keys: Key[]): Omit<T, Key> {
  const entries = Object.entries(fields).filter(([key]) => !keys.includes(key as Key));
  return Object.fromEntries(entries) as Omit<T, Key>;
}

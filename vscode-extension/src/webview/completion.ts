// Completions for `/command` and `@file`.
import type * as acp from "@agentclientprotocol/sdk";
import type { Attachment } from "../shared/messages";

export interface Completion {
  icon: string;
  label: string;
  detail?: string;
  /** Replaces the text before the cursor. */
  replacement: string;
  attachment?: Attachment;
}

/** The host's response to a mention query. */
export interface Suggestions {
  query: string;
  attachments: Attachment[];
}

const MAX_MENTION_LENGTH = 200;

/** Returns the text after an `@` that starts the last word, or undefined if there is none. */
export function getMentionQuery(beforeCursor: string): string | undefined {
  return /(?:^|\s)@(\S*)$/.exec(beforeCursor.slice(-MAX_MENTION_LENGTH))?.[1];
}

export function getCompletions(
  beforeCursor: string,
  commands: acp.AvailableCommand[],
  suggestions?: Suggestions,
): Completion[] {
  const query = getMentionQuery(beforeCursor);
  if (query !== undefined) {
    const before = beforeCursor.slice(0, -query.length - 1);
    // Until the response arrives, filter the previous suggestions by `query`.
    const matchesQuery = (attachment: Attachment) =>
      suggestions?.query === query || attachment.label.toLowerCase().includes(query.toLowerCase());
    return (suggestions?.attachments ?? []).filter(matchesQuery).map((attachment) => ({
      ...attachment,
      replacement: `${before}${attachment.label} `,
      attachment,
    }));
  }
  if (!beforeCursor.startsWith("/")) return [];
  return commands
    .filter(({ name }) => `/${name}`.startsWith(beforeCursor))
    .map(({ name, description }) => ({
      icon: "symbol-event",
      label: `/${name}`,
      detail: description,
      replacement: `/${name} `,
    }));
}

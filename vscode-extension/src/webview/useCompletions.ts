import type * as acp from "@agentclientprotocol/sdk";
import { useEffect, useState } from "preact/hooks";
import { getCompletions, getMentionQuery, type Completion, type Suggestions } from "./completion";
import { postToHost, useHostMessages } from "./host";

/** Returns the completions for `beforeCursor`, and requests `@` suggestions from the host. */
export function useCompletions(
  beforeCursor: string,
  commands: acp.AvailableCommand[],
): Completion[] {
  const query = getMentionQuery(beforeCursor);
  const [suggestions, setSuggestions] = useState<Suggestions>();
  useEffect(
    () => (query === undefined ? setSuggestions(undefined) : postToHost("findMentions", query)),
    [query],
  );
  useHostMessages(
    (message) =>
      message.type === "suggestions" && message.query === query && setSuggestions(message),
  );

  return getCompletions(beforeCursor, commands, suggestions);
}

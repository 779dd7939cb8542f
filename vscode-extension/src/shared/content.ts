// Accessors for ACP content blocks and metadata.
import type * as acp from "@agentclientprotocol/sdk";

export function getPromptText(prompt: acp.ContentBlock[]): string {
  return prompt.map((block) => (block.type === "text" ? block.text : "")).join("");
}

/** Returns `count` with `noun`, in the plural unless `count` is 1. */
export function formatCount(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}

export function getBlockUri(block: acp.ContentBlock): string | undefined {
  if (block.type === "resource_link") return block.uri;
  return block.type === "resource" ? block.resource.uri : undefined;
}

export function getBlockLabel(block: acp.ContentBlock): string {
  const name = getBlockUri(block)?.split("/").at(-1)?.replace("#L", ":") ?? block.type;
  try {
    return decodeURIComponent(name);
  } catch {
    return name; // Some editors do not percent-encode URIs.
  }
}

/** Returns an agent message as Markdown, with a placeholder for each block that is not text. */
export function getMessageText(content: acp.ContentBlock[]): string {
  return content.map((block) => (block.type === "text" ? block.text : `[${block.type}]`)).join("");
}

/** Returns `_meta.broker`, or an empty object. */
export function getBrokerMeta({
  _meta,
}: {
  _meta?: Record<string, unknown> | null;
}): Record<string, unknown> {
  return (_meta?.broker ?? {}) as Record<string, unknown>;
}

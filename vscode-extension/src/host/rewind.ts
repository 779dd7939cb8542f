// Rewinds a chat to before one of its turns, after a preview.
import type * as acp from "@agentclientprotocol/sdk";
import * as vscode from "vscode";
import { formatCount } from "../shared/content";
import type { Chat } from "./chat";
import type { ChatManager } from "./chatManager";
import { getErrorMessage } from "./errorHints";

type RewindScope = "both" | "conversation" | "files";

interface RewindResult {
  turnCount: number;
  paths: string[];
  warnings: string[];
  prompt: acp.ContentBlock[];
  forkId?: string;
  revertId?: string;
}

const MAX_PREVIEW_PATHS = 12;
const SCOPE_TITLES = {
  both: "Conversation and Files",
  conversation: "Conversation Only",
  files: "Files Only",
};
const rewindingChats = new WeakSet<Chat>();

/** Rewinds to before `turnId`, and moves that turn's prompt to the draft. */
export async function rewindChat(
  chatManager: ChatManager,
  chat: Chat,
  turnId: string,
): Promise<void> {
  const { cwd } = chat;
  const result = await confirmAndRewind(chat, turnId, ["both", "conversation", "files"]);
  if (!result) return;
  const { scope, prompt, forkId, revertId, paths } = result;
  if (scope === "files") {
    const message = `Restored ${formatCount(paths.length, "file")}.`;
    if (revertId && (await vscode.window.showInformationMessage(message, "Undo")))
      await chat.sendRequest("_broker/revert", { undo: revertId });
    return;
  }
  chat.restoreToDraft(prompt);
  const message = "The removed turns are saved as a separate session.";
  if (forkId && (await vscode.window.showInformationMessage(message, "Open Session")))
    chatManager.openChat({ sessionId: forkId, cwd });
}

/** Rewinds to before `turnId`, and sends `text` with that turn's attachments. */
export async function editPrompt(chat: Chat, turnId: string, text: string): Promise<void> {
  const result = await confirmAndRewind(chat, turnId, ["both", "conversation"]);
  if (result)
    chat.send([{ type: "text", text }, ...result.prompt.filter((block) => block.type !== "text")]);
}

/** Returns undefined if the user cancels, or if the chat already has a rewind in progress. */
async function confirmAndRewind(chat: Chat, turnId: string, scopes: RewindScope[]) {
  if (rewindingChats.has(chat)) return undefined;
  rewindingChats.add(chat);
  try {
    const scope = await selectScope(await fetchPreview(chat, turnId), scopes);
    if (!scope) return undefined;
    return {
      scope,
      ...(await chat.sendRequest<RewindResult>("_broker/rewind", { turnId, scope })),
    };
  } finally {
    rewindingChats.delete(chat);
  }
}

/** If the files conflict, previews the conversation alone, with the conflict as a warning. */
async function fetchPreview(chat: Chat, turnId: string): Promise<RewindResult> {
  const sendDryRun = (scope: RewindScope) =>
    chat.sendRequest<RewindResult>("_broker/rewind", { turnId, scope, dryRun: true });
  try {
    return await sendDryRun("both");
  } catch (error) {
    return { ...(await sendDryRun("conversation")), paths: [], warnings: [getErrorMessage(error)] };
  }
}

async function selectScope(
  { turnCount, paths, warnings }: RewindResult,
  scopes: RewindScope[],
): Promise<RewindScope | undefined> {
  const names = paths
    .slice(0, MAX_PREVIEW_PATHS)
    .map((path) => vscode.workspace.asRelativePath(path));
  if (paths.length > names.length) names.push(`and ${paths.length - names.length} more`);
  const detail = [
    `Conversation: removes ${formatCount(turnCount, "turn")}, and saves a copy in History.`,
    ...(paths.length ? [`Files: restores ${names.join(", ")}.`] : []),
    ...warnings,
  ].join("\n\n");
  const items = paths.length
    ? scopes.map((scope) => ({ scope, title: SCOPE_TITLES[scope] }))
    : [{ scope: "conversation" as const, title: "Rewind" }];
  const options = { modal: true, detail };
  return (
    await vscode.window.showWarningMessage("Rewind to before this prompt?", options, ...items)
  )?.scope;
}

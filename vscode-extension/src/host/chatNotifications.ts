// Notifies when a hidden chat needs the user or finishes a turn. The messages include no text from
// the model or the session's title, because notifications render links as commands.
import * as vscode from "vscode";
import { GEMINI_AGENT } from "../shared/agents";
import type { Chat, ChatChange } from "./chat";
import type { ChatManager } from "./chatManager";
import type { ChatViewProvider } from "./chatView";

export function registerChatNotifications(
  chatManager: ChatManager,
  chatView: ChatViewProvider,
): vscode.Disposable {
  return chatManager.changed.event(({ chat, change }) => {
    if (chatView.isChatVisible(chat)) return;
    void showNotification(chat, change)?.then(async (button) => {
      if (button && chatManager.openChats.includes(chat)) await chatView.reveal(chat);
    });
  });
}

function showNotification(
  chat: Chat,
  change: ChatChange,
): Thenable<string | undefined> | undefined {
  const { title } = chat.agent ?? GEMINI_AGENT;
  // Parallel tool calls open several requests; the first one notifies for all.
  if (change === "request" && chat.requestCount === 1) {
    const subject = chat.state.questions.length ? "answer" : "permission";
    return vscode.window.showWarningMessage(`${title} is waiting for your ${subject}.`, "Review");
  }
  if (typeof change === "string" || change.sessionUpdate !== "_broker/turn") return undefined;
  if (change.error) return vscode.window.showErrorMessage(`${title}'s turn failed.`, "Show Chat");
  const isFinished = change.state === "ended" && change.stopReason !== "cancelled";
  if (!isFinished || chat.state.queuedPrompts.length) return undefined;
  return vscode.window.showInformationMessage(`${title} has finished.`, "Show Chat");
}

// The handlers of the commands that a webview posts.
import * as path from "node:path";
import * as vscode from "vscode";
import type { HostCommands } from "../shared/messages";
import { createPrompt } from "./attachments";
import type { ChatServices, ChatWebview } from "./chatWebview";
import { showDiff } from "./diffEditor";
import { insertText } from "./insertText";
import { findMentions } from "./mentionSearch";
import { runRecoveryAction } from "./recoveryActions";
import { showReview } from "./reviewEditor";
import { editPrompt, rewindChat } from "./rewind";
import { runWorktreeAction } from "./worktreeCommands";

type Handlers = { [Name in keyof HostCommands]: (...args: HostCommands[Name]) => unknown };

/** Returns the handlers for the chat that `webview` currently shows. */
export function createWebviewCommands(
  webview: ChatWebview,
  { broker, chatManager }: ChatServices,
): Handlers {
  const { chat } = webview;

  function takePrompt(text: string) {
    const prompt = createPrompt(text, chat.attachments);
    chat.draft = "";
    chat.setAttachments([]);
    chatManager.addToPromptHistory(text);
    return prompt;
  }

  return {
    ready: () => webview.scheduleFlush("reset", "draft"),
    setDraft: (text) => {
      chat.draft = text;
      chatManager.save();
    },
    sendPrompt: (text) => chat.send(takePrompt(text)),
    steerTurn: (text) => chat.steer(takePrompt(text)),
    retryLastTurn: () => chat.retryLastTurn(),
    cancelTurn: () => chat.stop(),
    cancelToolCall: (toolCallId) => chat.cancelToolCall(toolCallId),
    editQueuedPrompt: (id) => chat.cancelQueuedPrompt(id),
    removeQueuedPrompt: (id) => chat.takeQueuedPrompt(id),
    steerWithQueuedPrompt: (id) => {
      const prompt = chat.takeQueuedPrompt(id);
      return prompt && chat.steer(prompt);
    },
    setConfigOption: (configId, value) => chat.setConfigOption(configId, value),
    respondToPermission: (id, optionId, reason) => chat.respondToPermission(id, optionId, reason),
    respondToQuestion: (id, response) => chat.respondToQuestion(id, response),
    findMentions: async (query) =>
      webview.postMessage({
        type: "suggestions",
        query,
        attachments: await findMentions(query, chat.cwd),
      }),
    addAttachment: (attachment) => chat.setAttachments([...chat.attachments, attachment]),
    removeAttachment: (index) => chat.setAttachments(chat.attachments.toSpliced(index, 1)),
    selectChat: (key) => chatManager.selectByKey(key),
    closeChat: (key) => chatManager.confirmAndClose(key),
    runRecoveryAction: (name) => runRecoveryAction(name, broker, chatManager, chat),
    showError: (message) => Promise.reject(new Error(message)),
    copyText: (text) => vscode.env.clipboard.writeText(text),
    insertText,
    openFile: (pathOrUri, line) => {
      const uri = /^(file|untitled):/.test(pathOrUri)
        ? vscode.Uri.parse(pathOrUri).with({ fragment: "" })
        : vscode.Uri.file(path.resolve(chat.cwd ?? "", pathOrUri));
      const selection = line ? new vscode.Range(line - 1, 0, line - 1, 0) : undefined;
      return vscode.commands.executeCommand("vscode.open", uri, { selection });
    },
    showDiff,
    loadChanges: (turnId) => chat.changes.loadTurn(turnId),
    showReview: (target) => showReview(chat, target),
    applyReviewAction: (action, target) => chat.changes.applyAction(action, target),
    editPrompt: (turnId, text) => editPrompt(chat, turnId, text),
    rewindToTurn: (turnId) => rewindChat(chatManager, chat, turnId),
    runWorktreeAction: (action) => runWorktreeAction(action, broker, chatManager, chat),
    forkFromTurn: async (turnId) => {
      if (await chatManager.forkFromTurn(chat, turnId))
        await vscode.commands.executeCommand("geminiBroker.open");
    },
  };
}

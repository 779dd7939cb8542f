// The status bar item.
import * as vscode from "vscode";
import type { ChatStatus } from "../shared/messages";
import type { Chat } from "./chat";
import type { ChatManager } from "./chatManager";
import type { ChatViewProvider } from "./chatView";

const SHOW_WAITING_CHAT_COMMAND = "geminiBroker.showWaitingChat";
const STATUS_APPEARANCE: Record<ChatStatus, { icon: string; label?: string; background?: string }> =
  {
    connecting: { icon: "loading~spin", label: "connecting" },
    idle: { icon: "sparkle" },
    working: { icon: "loading~spin", label: "working" },
    waiting: {
      icon: "bell-dot",
      label: "needs permission",
      background: "statusBarItem.warningBackground",
    },
    error: { icon: "warning", background: "statusBarItem.errorBackground" },
  };

export function registerStatusBar(
  chatManager: ChatManager,
  chatView: ChatViewProvider,
): vscode.Disposable {
  const item = vscode.window.createStatusBarItem(
    "geminiBroker.status",
    vscode.StatusBarAlignment.Right,
  );
  item.name = "Gemini";
  item.tooltip = "Open the Gemini chat";

  function findWaitingChat(): Chat | undefined {
    return [chatManager.active, ...chatManager.openChats].find((chat) => chat.status === "waiting");
  }

  function updateItem(): void {
    const waitingChat = findWaitingChat();
    const { agent, status, options, errorHint, questions } = (waitingChat ?? chatManager.active)
      .state;
    const model = options.find((option) => option.id === "model")?.currentValue.toString();
    const name = model?.startsWith(agent.name) ? model : `${agent.title} ${model ?? ""}`.trim();
    const { icon, label, background } = STATUS_APPEARANCE[status];
    const detail =
      status === "error" ? errorHint?.summary : questions.length ? "needs an answer" : label;
    item.text = `$(${icon}) ${name}${detail ? `: ${detail}` : ""}`;
    item.backgroundColor = background ? new vscode.ThemeColor(background) : undefined;
    item.command = waitingChat ? SHOW_WAITING_CHAT_COMMAND : "geminiBroker.open";
  }

  updateItem();
  item.show();
  const subscription = chatManager.changed.event(({ change }) => {
    if (typeof change === "string") updateItem();
  });
  const command = vscode.commands.registerCommand(SHOW_WAITING_CHAT_COMMAND, () =>
    chatView.reveal(findWaitingChat()),
  );
  return vscode.Disposable.from(item, subscription, command);
}

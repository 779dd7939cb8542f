// The entry point. The broker is not started until a view or a command needs it.
import * as vscode from "vscode";
import { createAgentChat } from "./agentPicker";
import { BrokerClient } from "./brokerClient";
import { ChatManager, type SavedState } from "./chatManager";
import { registerChatNotifications } from "./chatNotifications";
import { showMcpServers } from "./mcpStatus";
import { registerReviewEditor, showReview } from "./reviewEditor";
import { runRecoveryAction } from "./recoveryActions";
import { registerDiffProvider } from "./diffEditor";
import { createEditorCommands, registerQuickFix } from "./editorCommands";
import { CHAT_EDITOR_ID, CHAT_VIEW_ID, ChatViewProvider } from "./chatView";
import { runAndReportErrors } from "./notifications";
import { createSessionCommands } from "./sessionCommands";
import { SessionTree } from "./sessionTree";
import { registerStatusBar } from "./statusBar";
import { WindowStorage } from "./windowStorage";
import { createWorktreeChat } from "./worktreeCommands";

export function activate(context: vscode.ExtensionContext): void {
  const log = vscode.window.createOutputChannel("Gemini Broker");
  const broker = new BrokerClient(context, log);
  const storage = new WindowStorage<SavedState>(context.storageUri?.fsPath, (message) =>
    log.appendLine(message),
  );
  const chatManager = new ChatManager(broker, storage);
  const chatView = new ChatViewProvider({
    extensionUri: context.extensionUri,
    broker,
    chatManager,
  });
  const sessionTree = new SessionTree(broker);
  const commands: Record<string, (...args: never[]) => unknown> = {
    open: () => chatView.reveal(),
    newChat: () => chatView.reveal(chatManager.openChat()),
    newEditorChat: () => chatView.openInEditor(chatManager.createEditorChat()),
    newAgentChat: async () => {
      const chat = await createAgentChat(broker, chatManager);
      if (chat) await chatView.reveal(chat);
    },
    newWorktreeChat: async () => chatView.reveal(await createWorktreeChat(broker, chatManager)),
    moveToEditor: () => chatView.openInEditor(chatManager.active),
    reviewChanges: () => showReview(chatView.currentChat, {}),
    showMcpServers: () => showMcpServers(chatView.currentChat),
    setApiKey: () => runRecoveryAction("setApiKey", broker, chatManager),
    clearApiKey: () => broker.setApiKey(undefined),
    signIn: () => runRecoveryAction("signIn", broker, chatManager),
    showLog: () => log.show(),
    ...createEditorCommands(chatManager, chatView),
    ...createSessionCommands(broker, chatManager, chatView, sessionTree),
  };
  context.subscriptions.push(
    log,
    storage,
    broker,
    sessionTree.view,
    registerDiffProvider(),
    registerReviewEditor(chatManager),
    registerChatNotifications(chatManager, chatView),
    vscode.window.registerWebviewPanelSerializer(CHAT_EDITOR_ID, chatView),
    registerQuickFix(),
    registerStatusBar(chatManager, chatView),
    vscode.window.registerWebviewViewProvider(CHAT_VIEW_ID, chatView, {
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.workspace.onDidChangeConfiguration(
      (event) => event.affectsConfiguration("geminiBroker") && broker.restart(),
    ),
    ...Object.entries(commands).map(([name, handler]) =>
      vscode.commands.registerCommand(`geminiBroker.${name}`, (...args: never[]) =>
        runAndReportErrors(() => handler(...args)),
      ),
    ),
  );
}

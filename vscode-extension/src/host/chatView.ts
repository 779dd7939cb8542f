// The places that show a chat: the side bar's view, and editor tabs.
import * as vscode from "vscode";
import type { Chat } from "./chat";
import { ChatWebview, type ChatServices } from "./chatWebview";

export const CHAT_VIEW_ID = "geminiBroker.chat";
export const CHAT_EDITOR_ID = "geminiBroker.chatEditor";
const MAX_TAB_TITLE_LENGTH = 30;

export class ChatViewProvider implements vscode.WebviewViewProvider, vscode.WebviewPanelSerializer {
  private sideBar?: { view: vscode.WebviewView; webview: ChatWebview };
  private readonly editors = new Map<Chat, { panel: vscode.WebviewPanel; webview: ChatWebview }>();

  constructor(private readonly services: ChatServices) {
    services.chatManager.changed.event(({ chat, change }) => {
      if (typeof change === "string") this.updatePanel(chat);
    });
  }

  /** The chat in the active editor tab, or else the side bar's active chat. */
  get currentChat(): Chat {
    const [chat] = [...this.editors].find(([, { panel }]) => panel.active) ?? [];
    return chat ?? this.services.chatManager.active;
  }

  isChatVisible(chat: Chat): boolean {
    if (chat.isInEditor) return this.editors.get(chat)?.panel.visible ?? false;
    return chat === this.services.chatManager.active && (this.sideBar?.view.visible ?? false);
  }

  resolveWebviewView(view: vscode.WebviewView): void {
    const webview = new ChatWebview(view.webview, this.services);
    this.sideBar = { view, webview };
    view.onDidDispose(() => {
      webview.dispose();
      this.sideBar = undefined;
    });
    this.services.chatManager.start();
  }

  deserializeWebviewPanel(panel: vscode.WebviewPanel, state?: { chatKey?: string }): Promise<void> {
    const chat = this.services.chatManager.openChats.find(({ key }) => key === state?.chatKey);
    if (chat && !this.editors.has(chat)) this.attachPanel(chat, panel);
    else panel.dispose();
    return Promise.resolve();
  }

  /** Shows `chat` and focuses its input. */
  async reveal(chat = this.services.chatManager.active): Promise<void> {
    if (chat.isInEditor) return this.openInEditor(chat);
    const { chatManager } = this.services;
    if (chat !== chatManager.active) chatManager.selectByKey(chat.key);
    await vscode.commands.executeCommand(`${CHAT_VIEW_ID}.focus`);
    this.sideBar?.webview.postMessage({ type: "focus" });
  }

  openInEditor(chat: Chat): void {
    const editor = this.editors.get(chat);
    if (editor) {
      editor.panel.reveal();
      return editor.webview.postMessage({ type: "focus" });
    }
    const hasTabs = vscode.window.tabGroups.activeTabGroup.tabs.length > 0;
    const column = hasTabs ? vscode.ViewColumn.Beside : vscode.ViewColumn.Active;
    const options = { retainContextWhenHidden: true, enableFindWidget: true };
    this.attachPanel(chat, vscode.window.createWebviewPanel(CHAT_EDITOR_ID, "", column, options));
  }

  private attachPanel(chat: Chat, panel: vscode.WebviewPanel): void {
    const { chatManager } = this.services;
    chatManager.moveToEditor(chat);
    const webview = new ChatWebview(panel.webview, this.services, chat);
    this.editors.set(chat, { panel, webview });
    panel.onDidDispose(() => {
      webview.dispose();
      this.editors.delete(chat);
      chatManager.handleEditorClosed(chat);
    });
    this.updatePanel(chat);
    chatManager.start();
  }

  private updatePanel(chat: Chat): void {
    const panel = this.editors.get(chat)?.panel;
    if (!this.services.chatManager.openChats.includes(chat)) return void panel?.dispose();
    const characters = [...(chat.title ?? "New chat")];
    const ellipsis = characters.length > MAX_TAB_TITLE_LENGTH ? "…" : "";
    if (panel) panel.title = characters.slice(0, MAX_TAB_TITLE_LENGTH).join("") + ellipsis;
  }
}

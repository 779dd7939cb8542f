// Synchronizes one webview with a chat, and dispatches the webview's commands.
import * as vscode from "vscode";
import type { HostCommands, WebviewMessage } from "../shared/messages";
import type { ChatEvent } from "../shared/transcript";
import type { BrokerClient } from "./brokerClient";
import type { Chat, ChatChange } from "./chat";
import type { ChatManager } from "./chatManager";
import { runAndReportErrors } from "./notifications";
import { createWebviewCommands } from "./webviewCommands";
import { renderWebviewHtml } from "./webviewHtml";

const BATCH_INTERVAL_MS = 40;

export interface ChatServices {
  extensionUri: vscode.Uri;
  broker: BrokerClient;
  chatManager: ChatManager;
}

export class ChatWebview implements vscode.Disposable {
  private readonly pendingChanges = new Set<Extract<ChatChange, string>>();
  private pendingEvents: ChatEvent[] = [];
  private flushTimer?: NodeJS.Timeout;
  private readonly subscriptions: vscode.Disposable;

  /** Shows `editorChat`, or the side bar's active chat if that is undefined. */
  constructor(
    private readonly webview: vscode.Webview,
    private readonly services: ChatServices,
    private readonly editorChat?: Chat,
  ) {
    const dist = vscode.Uri.joinPath(services.extensionUri, "dist");
    webview.options = { enableScripts: true, localResourceRoots: [dist] };
    webview.html = renderWebviewHtml(webview, dist);
    this.subscriptions = vscode.Disposable.from(
      webview.onDidReceiveMessage(([name, ...args]: [keyof HostCommands, ...unknown[]]) => {
        const handler = createWebviewCommands(this, services)[name];
        return runAndReportErrors(() => (handler as (...args: unknown[]) => unknown)(...args));
      }),
      services.broker.changed.event(() => this.scheduleFlush("state")),
      services.chatManager.changed.event(({ chat, change }) => {
        if (chat === this.chat) this.scheduleFlush(change);
        else if (typeof change === "string" && !editorChat) this.scheduleFlush("state");
      }),
      // The active editor determines the workspace root of a chat that has no prompt yet.
      vscode.window.onDidChangeActiveTextEditor(() => this.scheduleFlush("state")),
    );
  }

  get chat(): Chat {
    return this.editorChat ?? this.services.chatManager.active;
  }

  postMessage(message: WebviewMessage): void {
    void this.webview.postMessage(message);
  }

  scheduleFlush(...changes: ChatChange[]): void {
    this.flushTimer ??= setTimeout(() => this.flush(), BATCH_INTERVAL_MS);
    for (const change of changes) {
      if (typeof change === "string") this.pendingChanges.add(change);
      else this.pendingEvents.push(change);
    }
  }

  dispose(): void {
    clearTimeout(this.flushTimer);
    this.subscriptions.dispose();
  }

  private flush(): void {
    const { chat } = this;
    if (this.pendingChanges.has("reset")) {
      this.postMessage({ type: "reset", chatKey: chat.key, transcript: chat.transcript });
    } else if (this.pendingEvents.length) {
      this.postMessage({ type: "events", events: this.pendingEvents });
    }
    if (this.pendingChanges.has("draft")) this.postMessage({ type: "draft", text: chat.draft });
    if (this.pendingChanges.size) {
      const { sideBarChats, promptHistory } = this.services.chatManager;
      const tabs = (this.editorChat ? [] : sideBarChats).map((tabChat) => {
        const { key, title = "New chat", status } = tabChat;
        return { key, title, status, isActive: tabChat === chat };
      });
      const { progress } = this.services.broker;
      this.postMessage({ type: "state", state: { ...chat.state, tabs, promptHistory, progress } });
    }
    this.pendingChanges.clear();
    this.pendingEvents = [];
    this.flushTimer = undefined;
  }
}

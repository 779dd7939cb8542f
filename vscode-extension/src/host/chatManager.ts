// The open chats of this window, restored after a reload or a disconnect.
import * as vscode from "vscode";
import { getPrompt } from "../shared/turns";
import type { BrokerClient } from "./brokerClient";
import { Chat, type ChatChange, type SavedChat } from "./chat";
import type { WindowStorage } from "./windowStorage";
import { findWorktree } from "./worktrees";

const MAX_HISTORY_ENTRIES = 50;
const MAX_HISTORY_PROMPT_LENGTH = 10_000;
const MAX_TITLE_LENGTH = 500;
const MAX_RECONNECT_DELAY_MS = 30_000;

export interface SavedState {
  chats: SavedChat[];
  active: number;
  promptHistory: string[];
}

export class ChatManager {
  readonly changed = new vscode.EventEmitter<{ chat: Chat; change: ChatChange }>();
  openChats: Chat[];
  /** The chat that the side bar shows. */
  active: Chat;
  promptHistory: string[];
  private isStarted = false;
  private lastDisconnect = { time: 0, delayMs: 0 };

  constructor(
    private readonly broker: BrokerClient,
    private readonly storage: Pick<WindowStorage<SavedState>, "read" | "write">,
  ) {
    const saved = storage.read() ?? { chats: [{}], active: 0, promptHistory: [] };
    this.openChats = saved.chats.map((savedChat) => this.createChat(savedChat));
    this.active = this.openChats[saved.active]!;
    this.promptHistory = saved.promptHistory;
    broker.connectionLost.event(() => this.reconnect());
    // Reattach to a lingering turn even if the view is hidden.
    if (saved.chats.some((savedChat) => savedChat.wasBusy)) this.start();
  }

  get sideBarChats(): Chat[] {
    return this.openChats.filter((chat) => !chat.isInEditor);
  }

  start(): void {
    this.isStarted = true;
    for (const chat of this.openChats) void chat.open();
  }

  /** Opens the session in `saved`, or a new one. Replaces the active chat if that is blank. */
  openChat(saved: SavedChat = {}): Chat {
    const existing =
      saved.sessionId && this.openChats.find((chat) => chat.sessionId === saved.sessionId);
    if (existing) {
      this.select(existing);
      return existing;
    }
    const previous = this.active;
    const isBlank = !previous.title && !previous.saved.draft && !previous.transcript.turns.length;
    const chat = this.createChat(saved);
    this.openChats.push(chat);
    this.select(chat);
    if (isBlank && !findWorktree(previous.cwd)) void this.close(previous);
    return chat;
  }

  /** Adds a chat for an editor tab, without changing the side bar. */
  createEditorChat(): Chat {
    const chat = this.createChat({});
    chat.isInEditor = true;
    this.openChats.push(chat);
    return chat;
  }

  moveToEditor(chat: Chat): void {
    const index = this.sideBarChats.indexOf(chat);
    chat.isInEditor = true;
    this.handleRemovedTab(chat, index);
  }

  /** Closes `chat`, or moves it to the side bar if it has a running turn or unsent input. */
  handleEditorClosed(chat: Chat): void {
    if (!this.openChats.includes(chat)) return;
    const { draft, wasBusy } = chat.saved;
    if (!draft && !wasBusy && !chat.attachments.length) return void this.close(chat);
    chat.isInEditor = false;
    this.select(chat);
  }

  /** Makes `chat` the side bar's active chat, unless it is in an editor tab. */
  select(chat: Chat): void {
    if (chat.isInEditor) return;
    this.active = chat;
    void chat.open();
    this.emitChange(chat, "reset");
    this.emitChange(chat, "draft");
  }

  selectByKey(key: string): void {
    const chat = this.openChats.find((openChat) => openChat.key === key);
    if (chat) this.select(chat);
  }

  /** Closes the chat `key`, after confirmation if that would lose a draft or interrupt a turn. */
  async confirmAndClose(key: string): Promise<void> {
    const chat = this.openChats.find((openChat) => openChat.key === key);
    if (!chat) return;
    const { draft, wasBusy } = chat.saved;
    const detail = [
      wasBusy && "Its running turn is cancelled, unless another client is attached.",
      (draft || chat.attachments.length) && "Its unsent message is discarded.",
    ]
      .filter(Boolean)
      .join(" ");
    const options = { modal: true, detail };
    if (
      detail &&
      !(await vscode.window.showWarningMessage("Close this chat?", options, "Close Chat"))
    )
      return;
    if (this.openChats.includes(chat)) await this.close(chat);
  }

  /** Removes the tab at once, and resolves when the session is closed. */
  async close(chat: Chat): Promise<void> {
    const index = this.sideBarChats.indexOf(chat);
    this.openChats = this.openChats.filter((openChat) => openChat !== chat);
    this.handleRemovedTab(chat, index);
    await chat.close();
  }

  async fork(
    sessionId: string,
    cwd: string,
    parentTitle?: string,
    beforeTurnId?: string,
  ): Promise<Chat> {
    const agent = await this.broker.getAgent();
    const fork = await agent.request<{ sessionId: string }>("session/fork", {
      sessionId,
      cwd,
      mcpServers: [],
      _meta: { broker: { beforeTurnId } },
    });
    const title = parentTitle && `Fork of ${parentTitle}`.slice(0, MAX_TITLE_LENGTH).toWellFormed();
    if (title) await agent.request("session/set_title", { sessionId: fork.sessionId, title });
    return this.openChat({ sessionId: fork.sessionId, cwd, title });
  }

  /** Forks `chat` before the turn `turnId`, with that turn's prompt as the fork's draft. */
  async forkFromTurn(chat: Chat, turnId: string): Promise<Chat | undefined> {
    const turn = chat.findTurn(turnId);
    if (!turn || !chat.sessionId || !chat.cwd) return undefined;
    const fork = await this.fork(chat.sessionId, chat.cwd, chat.title, turnId);
    fork.restoreToDraft(getPrompt(turn));
    return fork;
  }

  addToPromptHistory(prompt: string): void {
    if (!prompt || prompt.length > MAX_HISTORY_PROMPT_LENGTH) return;
    const others = this.promptHistory.filter((entry) => entry !== prompt);
    this.promptHistory = [prompt, ...others].slice(0, MAX_HISTORY_ENTRIES);
  }

  save(): void {
    const { openChats, active, promptHistory } = this;
    const saved: SavedState = {
      chats: openChats.map((chat) => chat.saved),
      active: openChats.indexOf(active),
      promptHistory,
    };
    this.storage.write(saved);
  }

  /** Selects another tab if `chat`, which was the side bar's tab `index`, was the active one. */
  private handleRemovedTab(chat: Chat, index: number): void {
    if (!this.sideBarChats.length) this.openChats.push(this.createChat({}));
    if (chat === this.active) this.select(this.sideBarChats[Math.max(index - 1, 0)]!);
    else this.emitChange(chat, "state");
  }

  private createChat(saved: SavedChat): Chat {
    return new Chat(this.broker, saved, (chat, change) => this.emitChange(chat, change));
  }

  private emitChange(chat: Chat, change: ChatChange): void {
    if (typeof change === "string") this.save();
    this.changed.fire({ chat, change });
  }

  private reconnect(): void {
    for (const chat of this.openChats) chat.handleDisconnect();
    const isCrashLoop = Date.now() - this.lastDisconnect.time < this.lastDisconnect.delayMs + 5000;
    const delayMs = isCrashLoop
      ? Math.min(this.lastDisconnect.delayMs * 2 + 250, MAX_RECONNECT_DELAY_MS)
      : 0;
    this.lastDisconnect = { time: Date.now(), delayMs };
    if (this.isStarted) setTimeout(() => this.start(), delayMs);
  }
}

// An in-process stand-in for `gemini-broker --acp`, connected to the real host classes by streams.
import { spawn, type ChildProcess } from "node:child_process";
import { EventEmitter } from "node:events";
import { createInterface } from "node:readline";
import { PassThrough } from "node:stream";
import { expect, onTestFinished, vi } from "vitest";
import type * as vscode from "vscode";
import { BrokerClient } from "../../src/host/brokerClient";
import type { Chat, SavedChat } from "../../src/host/chat";
import { ChatManager } from "../../src/host/chatManager";
import type { TurnEnd } from "../../src/shared/transcript";

vi.mock("node:child_process");
vi.mock("../../src/host/installer", () => ({
  findBrokerExecutable: () => Promise.resolve("gemini-broker"),
}));

export const MODE_OPTION = {
  id: "mode",
  name: "Mode",
  type: "select" as const,
  currentValue: "default",
  options: [],
};

interface Message {
  id?: number | string;
  method?: string;
  params?: { sessionId?: string; prompt?: { text: string }[]; _meta?: { broker: object } };
  result?: unknown;
  error?: { code: number; message: string };
}

export class FakeBroker {
  readonly received: Message[] = [];
  /** The error with which to answer each method. */
  readonly errors: Record<string, Message["error"]> = {};
  /** The result with which to answer each method. A prompt with a result starts no turn. */
  readonly results: Record<string, object> = {};
  private stdout = new PassThrough();
  private sessionCount = 0;

  constructor() {
    vi.mocked(spawn).mockImplementation(() => {
      const stdin = new PassThrough();
      const stdout = (this.stdout = new PassThrough());
      createInterface(stdin).on("line", (line) => this.handleMessage(JSON.parse(line) as Message));
      const child = Object.assign(new EventEmitter(), { stdin, stdout, stderr: new PassThrough() });
      return child as unknown as ChildProcess;
    });
  }

  getMessages(method: string): Message[] {
    return this.received.filter((message) => message.method === method);
  }

  getPromptTexts(): (string | undefined)[] {
    return this.getMessages("session/prompt").map(({ params }) => params?.prompt?.[0]?.text);
  }

  send(message: object): void {
    this.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  /** Ends the turn of the latest prompt, and answers its request. */
  endTurn(end: TurnEnd = { stopReason: "end_turn" }): void {
    const { id, params } = this.getMessages("session/prompt").at(-1)!;
    this.send({
      method: "_broker/turn",
      params: { sessionId: params?.sessionId, state: "ended", ...end },
    });
    this.send(end.error ? { id, error: end.error } : { id, result: end });
  }

  sendUpdate(update: object): void {
    this.send({ method: "session/update", params: { sessionId: "s1", update } });
  }

  disconnect(): void {
    this.stdout.end();
  }

  private handleMessage(message: Message): void {
    this.received.push(message);
    const { id, method, params } = message;
    if (id === undefined || !method) return;
    if (this.errors[method]) return this.send({ id, error: this.errors[method] });
    if (this.results[method]) return this.send({ id, result: this.results[method] });
    if (method !== "session/prompt") return this.send({ id, result: this.createResult(method) });
    const { sessionId, prompt = [], _meta } = params!;
    const index = this.getMessages(method).length - 1;
    this.send({
      method: "_broker/turn",
      params: { sessionId, state: "started", turnId: `t${index}`, index, ..._meta?.broker },
    });
    for (const content of prompt) {
      const update = { sessionUpdate: "user_message_chunk", content };
      this.send({ method: "session/update", params: { sessionId, update } });
    }
  }

  private createResult(method: string): object {
    if (method === "initialize") return { protocolVersion: 1 };
    if (method === "_broker/live") return { sessions: [] };
    const createsSession = method === "session/new" || method === "session/fork";
    return createsSession
      ? { sessionId: `s${++this.sessionCount}`, configOptions: [MODE_OPTION] }
      : {};
  }
}

/** Creates a `ChatManager` with one chat, not yet opened, that connects to a `FakeBroker`. */
export function createHost(savedChat: SavedChat = {}) {
  const fakeBroker = new FakeBroker();
  const context = { extension: { packageJSON: { version: "0" } }, secrets: { get: vi.fn() } };
  const client = new BrokerClient(
    context as unknown as vscode.ExtensionContext,
    {} as vscode.OutputChannel,
  );
  const storage = {
    read: () => ({ chats: [savedChat], active: 0, promptHistory: [] }),
    write: vi.fn(),
  };
  const chatManager = new ChatManager(client, storage);
  onTestFinished(() => client.dispose());
  return { fakeBroker, client, chatManager, chat: chatManager.active };
}

export function sendPrompts(chat: Chat, ...texts: string[]): void {
  for (const text of texts) chat.send([{ type: "text", text }]);
}

/** Returns a host whose chat runs the prompt "first", with `queuedTexts` queued. */
export async function startTurn(...queuedTexts: string[]) {
  const host = createHost();
  sendPrompts(host.chat, "first", ...queuedTexts);
  await pollValue(() => host.chat.transcript.turns[0]?.items.length).toBe(1);
  return host;
}

export function pollValue<T>(getValue: () => T) {
  return expect.poll(getValue, { interval: 1, timeout: 3000 });
}

// The prompts of one chat that have not started a turn. They are submitted one at a time, because
// the broker would start its next queued prompt before a client could react to a failed turn.
import type * as acp from "@agentclientprotocol/sdk";
import { randomUUID } from "node:crypto";
import type { TurnEvent } from "../shared/transcript";

export interface QueuedPrompt {
  id: string;
  prompt: acp.ContentBlock[];
}

export interface PromptQueueDelegate {
  isTurnRunning(): boolean;
  /** Sends the prompt. Resolves with whether its request succeeded; never rejects. */
  submitPrompt(entry: QueuedPrompt, signal: AbortSignal): Promise<boolean>;
  /** Receives a prompt that was removed from the queue without starting a turn. */
  restorePrompt(prompt: acp.ContentBlock[]): void;
  handleChange(): void;
}

export class PromptQueue {
  private queued: QueuedPrompt[] = [];
  /** The prompt whose request is open. It stays in `queued` until its turn starts. */
  private inFlight?: { id: string; abortController: AbortController };

  constructor(private readonly delegate: PromptQueueDelegate) {}

  get entries(): readonly QueuedPrompt[] {
    return this.queued;
  }

  enqueue(prompt: acp.ContentBlock[]): void {
    this.queued.push({ id: randomUUID(), prompt });
    void this.submitNext();
  }

  has(id: string): boolean {
    return this.queued.some((entry) => entry.id === id);
  }

  /** Removes and restores the prompt `id`, unless its turn has started. */
  cancel(id: string): void {
    const prompt = this.take(id);
    if (prompt) this.delegate.restorePrompt(prompt);
  }

  /** Removes and returns the prompt `id`, unless its turn has started. */
  take(id: string): acp.ContentBlock[] | undefined {
    const entry = this.remove(id);
    if (entry && this.inFlight?.id === id) this.inFlight.abortController.abort();
    return entry?.prompt;
  }

  cancelAll(): void {
    for (const { id } of this.queued) this.cancel(id);
  }

  /** Handles a live turn of any client. A failed turn cancels all queued prompts. */
  handleTurnEvent({ state, promptId, error }: TurnEvent): void {
    if (state === "started") this.remove(promptId);
    else if (error) this.cancelAll();
    else void this.submitNext();
  }

  private remove(id: string | undefined): QueuedPrompt | undefined {
    const removed = this.queued.find((entry) => entry.id === id);
    this.queued = this.queued.filter((entry) => entry !== removed);
    return removed;
  }

  private async submitNext(): Promise<void> {
    const [entry] = this.queued;
    if (!entry || this.inFlight || this.delegate.isTurnRunning()) return;
    this.inFlight = { id: entry.id, abortController: new AbortController() };
    const { signal } = this.inFlight.abortController;
    // The broker serves some commands, such as /diff, without a turn.
    if (await this.delegate.submitPrompt(entry, signal)) this.remove(entry.id);
    this.inFlight = undefined;
    const hasFailedToStart = this.has(entry.id);
    if (hasFailedToStart) this.cancelAll();
    else void this.submitNext();
    this.delegate.handleChange();
  }
}

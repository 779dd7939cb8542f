// One chat tab: the client-side state of a broker session, and its draft prompt.
import type * as acp from "@agentclientprotocol/sdk";
import { randomUUID } from "node:crypto";
import { AGENT_OPTION_ID, GEMINI_AGENT, getSessionAgent, type Agent } from "../shared/agents";
import { getBlockLabel, getBrokerMeta, getPromptText } from "../shared/content";
import type { Attachment, ChatState, ChatStatus, ErrorHint, Question } from "../shared/messages";
import { getStartTime } from "../shared/toolCalls";
import {
  EMPTY_TRANSCRIPT,
  isStateUpdate,
  mergeToolCall,
  reduceTranscript,
  type ChatEvent,
  type Turn,
} from "../shared/transcript";
import { getPrompt, getToolCalls } from "../shared/turns";
import type { BrokerClient, SessionListener } from "./brokerClient";
import { ChatChanges, type ReviewMarks } from "./chatChanges";
import { getErrorHint, isInvalidParams, isSessionNotFound, SetupError } from "./errorHints";
import { PendingRequests } from "./pendingRequests";
import { PromptQueue, type QueuedPrompt } from "./promptQueue";
import { TerminalOutput } from "./terminalOutput";
import { createSessionParams, getActiveRoot, getRootName, getRoots } from "./workspaceRoots";
import { findWorktree } from "./worktrees";

/** How long a turn runs with no client attached. Covers a window reload. */
const LINGER_SECONDS = 60;

export interface SavedChat {
  key?: string;
  agent?: Agent;
  sessionId?: string;
  cwd?: string;
  title?: string;
  draft?: string;
  wasBusy?: boolean;
  reviewMarks?: ReviewMarks;
}

/** The part of a chat that changed, or the event that was appended to its transcript. */
export type ChatChange = "state" | "reset" | "draft" | "request" | "review" | ChatEvent;

export class Chat implements SessionListener {
  readonly key: string;
  readonly changes: ChatChanges;
  /** Not saved: VS Code restores the editor tabs, and each one claims its chat by `key`. */
  isInEditor = false;
  transcript = EMPTY_TRANSCRIPT;
  /** Undefined until the session opens, unless the user has chosen an agent. */
  agent?: Agent;
  sessionId?: string;
  cwd?: string;
  title?: string;
  draft: string;
  attachments: Attachment[] = [];
  private errorHint?: ErrorHint;
  private openPromise?: Promise<boolean>;
  private isOpen = false;
  private isWorking = false;
  private readonly promptQueue = new PromptQueue({
    isTurnRunning: () => this.isWorking,
    submitPrompt: (entry, signal) => this.submitPrompt(entry, signal),
    restorePrompt: (prompt) => this.restoreToDraft(prompt),
    handleChange: () => this.onChange(this, "state"),
  });
  private readonly permissionRequests = new PendingRequests<
    acp.RequestPermissionRequest,
    acp.RequestPermissionResponse
  >((change) => this.onChange(this, change));
  private readonly questions = new PendingRequests<
    Omit<Question, "id">,
    acp.CreateElicitationResponse
  >((change) => this.onChange(this, change));
  private readonly terminalOutput = new TerminalOutput();

  constructor(
    private readonly broker: BrokerClient,
    saved: SavedChat,
    private readonly onChange: (chat: Chat, change: ChatChange) => void,
  ) {
    ({ agent: this.agent, sessionId: this.sessionId, cwd: this.cwd, title: this.title } = saved);
    this.key = saved.key ?? randomUUID();
    this.draft = saved.draft ?? "";
    this.changes = new ChatChanges(
      {
        sendRequest: (method, params) => this.sendRequest(method, params),
        handleChange: () => this.onChange(this, "review"),
      },
      saved.reviewMarks,
    );
  }

  get status(): ChatStatus {
    if (!this.isOpen) return this.openPromise ? "connecting" : this.errorHint ? "error" : "idle";
    return this.requestCount ? "waiting" : this.isWorking ? "working" : "idle";
  }

  /** The number of permission requests and questions that wait for the user. */
  get requestCount(): number {
    return this.permissionRequests.entries.length + this.questions.entries.length;
  }

  get state(): ChatState {
    const { state } = this.transcript;
    return {
      agent: this.agent ?? GEMINI_AGENT,
      options: state.config_option_update?.configOptions ?? [],
      commands: state.available_commands_update?.availableCommands ?? [],
      usage: state.usage_update,
      cwd: this.cwd,
      rootName: getRootName(this.getPendingRoot() ?? this.cwd),
      worktreeName: findWorktree(this.cwd)?.name,
      errorHint: this.errorHint,
      status: this.status,
      attachments: this.attachments,
      queuedPrompts: this.promptQueue.entries.map(({ id, prompt }) => ({
        id,
        text: getPromptText(prompt),
      })),
      permissionRequests: this.permissionRequests.entries.map(({ id, request }) => ({
        id,
        toolCall: this.resolveToolCall(request.toolCall),
        options: request.options,
        acceptsReason: this.isWorking && !getBrokerMeta(request).trust,
      })),
      questions: this.questions.entries.map(({ id, request }) => ({ id, ...request })),
      changesByTurn: this.changes.summaries,
    };
  }

  /** The state to persist. The draft includes queued prompts, which a reload discards. */
  get saved(): SavedChat {
    const unsentTexts = [
      ...this.promptQueue.entries.map(({ prompt }) => getPromptText(prompt)),
      this.draft,
    ];
    const { key, agent, sessionId, cwd, title } = this;
    return {
      key,
      agent,
      reviewMarks: this.changes.marks,
      sessionId,
      cwd,
      title,
      draft: unsentTexts.filter(Boolean).join("\n\n"),
      wasBusy: this.isWorking,
    };
  }

  findTurn(turnId: string | undefined): Turn | undefined {
    return turnId ? this.transcript.turns.find((turn) => turn.start?.turnId === turnId) : undefined;
  }

  /** Sends a request about this chat's session. */
  async sendRequest<Result>(method: string, params: object = {}): Promise<Result> {
    const agent = await this.broker.getAgent();
    return agent.request<Result>(method, { sessionId: this.sessionId, ...params });
  }

  /** Creates or loads the session. On failure, sets `errorHint` and returns false. */
  open(): Promise<boolean> {
    if (!this.openPromise) {
      this.openPromise = this.connect()
        .then(
          () => (this.isOpen = true),
          (error: unknown) => {
            this.openPromise = undefined;
            this.errorHint = getErrorHint(error, this.agent);
            return false;
          },
        )
        .finally(() => {
          this.broker.reportProgress(undefined);
          this.onChange(this, "state");
        });
      this.setErrorHint(undefined);
    }
    return this.openPromise;
  }

  /** Like `open`, but throws on failure. */
  async requireOpen(): Promise<void> {
    if (!(await this.open())) throw new Error(this.errorHint?.message);
  }

  retry(): Promise<boolean> {
    this.setErrorHint(undefined);
    return this.open();
  }

  handleDisconnect(): void {
    this.isOpen = this.isWorking = false;
    this.openPromise = undefined;
    this.promptQueue.cancelAll();
    this.onChange(this, "state");
  }

  async close(): Promise<void> {
    this.promptQueue.cancelAll();
    const wasOpen = await this.openPromise;
    if (!this.sessionId) return;
    this.broker.listeners.delete(this.sessionId);
    if (wasOpen) await this.closeSession(this.sessionId).catch(() => undefined); // The session may be deleted.
  }

  send(prompt: acp.ContentBlock[]): void {
    this.promptQueue.enqueue(prompt);
    this.setErrorHint(undefined);
  }

  /** Adds `prompt` to the running turn, or queues it if that turn has ended. */
  async steer(prompt: acp.ContentBlock[]): Promise<void> {
    if (!this.isWorking) return this.send(prompt);
    try {
      await this.sendRequest("_session/steering", { prompt });
    } catch (error) {
      if (isInvalidParams(error)) return this.send(prompt);
      this.restoreToDraft(prompt);
      throw error;
    }
  }

  /** Sends the last turn's prompt again, if that turn failed and no prompt is queued. */
  retryLastTurn(): void {
    const turn = this.transcript.turns.at(-1);
    if (turn?.end?.error && !this.promptQueue.entries.length) this.send(getPrompt(turn));
  }

  cancelQueuedPrompt(promptId: string): void {
    this.promptQueue.cancel(promptId);
  }

  takeQueuedPrompt(promptId: string): acp.ContentBlock[] | undefined {
    const prompt = this.promptQueue.take(promptId);
    this.onChange(this, "state");
    return prompt;
  }

  /** Cancels the running turn, and restores the queued prompts to the draft. */
  async stop(): Promise<void> {
    this.promptQueue.cancelAll();
    await (await this.broker.getAgent()).notify("session/cancel", { sessionId: this.sessionId });
  }

  /** Stops one command without ending the turn. Does nothing if the command has ended. */
  async cancelToolCall(toolCallId: string): Promise<void> {
    await this.sendRequest("_gemini/cancel_tool_call", { toolCallId }).catch((error: unknown) => {
      if (!isInvalidParams(error)) throw error;
    });
  }

  async setConfigOption(configId: string, value: string): Promise<void> {
    try {
      await this.sendRequest("session/set_config_option", { configId, value });
    } finally {
      this.onChange(this, "state"); // Resets the picker if the request failed.
    }
  }

  setAttachments(attachments: Attachment[]): void {
    this.attachments = [
      ...new Map(
        attachments.map((attachment) => [JSON.stringify(attachment.block), attachment]),
      ).values(),
    ];
    this.onChange(this, "state");
  }

  requestPermission(request: acp.RequestPermissionRequest, signal: AbortSignal) {
    return this.permissionRequests.add(request, signal);
  }

  respondToPermission(requestId: string, optionId: string, reason?: string): void {
    this.permissionRequests.respond(requestId, {
      outcome: { outcome: "selected", optionId },
      _meta: reason ? { broker: { reason } } : undefined,
    });
  }

  askQuestion(question: Omit<Question, "id">, signal: AbortSignal) {
    return this.questions.add(question, signal);
  }

  respondToQuestion(requestId: string, response: acp.CreateElicitationResponse): void {
    this.questions.respond(requestId, response);
  }

  reloadChanges(): void {
    const turnIds = this.transcript.turns.map((turn) => turn.start?.turnId);
    void this.changes.reloadTurns(turnIds).then(() => this.onChange(this, "review"));
  }

  handleEvent(received: ChatEvent): void {
    const event =
      "toolCallId" in received
        ? this.addStartTime(this.terminalOutput.inlineOutput(received))
        : received;
    this.transcript = reduceTranscript(this.transcript, [event]);
    if (isStateUpdate(event)) {
      this.title = this.transcript.state.session_info_update?.title ?? this.title;
      return this.onChange(this, "state");
    }
    if (event.sessionUpdate === "_broker/turn") {
      this.isWorking = event.state === "started";
      this.terminalOutput.clear();
      if (this.isOpen) {
        this.promptQueue.handleTurnEvent(event);
        this.onChange(this, "state");
      }
    }
    if (event.sessionUpdate === "_broker/rewound") this.reloadChanges();
    // The events of a replay are published together, as a reset.
    if (this.isOpen) this.onChange(this, event);
  }

  handleAgentChanged(agent: Agent): void {
    this.agent = agent;
    const { config_option_update } = this.transcript.state;
    this.transcript = { ...this.transcript, state: { config_option_update } };
    this.onChange(this, "state");
  }

  /** Detaches from a deleted session. The draft is kept, and the next prompt creates a session. */
  handleSessionDeleted(): void {
    this.clearSession();
    this.handleDisconnect();
  }

  /** Records when a call starts to run. The time is unknown in a replay. */
  private addStartTime<Update extends acp.ToolCallUpdate>(event: Update): Update {
    if (!this.isOpen || event.status !== "in_progress") return event;
    if (getStartTime(this.resolveToolCall(event))) return event;
    return { ...event, _meta: { ...event._meta, startTime: Date.now() } };
  }

  private clearSession(): void {
    this.broker.listeners.delete(this.sessionId ?? "");
    const notice: ChatEvent = {
      sessionUpdate: "notice",
      severity: "warning",
      title: `The session “${this.title}” was deleted.`,
      description: "Your next message starts a new one.",
    };
    // A session with no title had no prompt, so the user has lost nothing.
    this.transcript = reduceTranscript(EMPTY_TRANSCRIPT, this.title ? [notice] : []);
    this.sessionId = this.title = undefined;
    this.permissionRequests.withdrawAll();
    this.questions.withdrawAll();
    this.onChange(this, "reset");
  }

  private async submitPrompt({ id, prompt }: QueuedPrompt, signal: AbortSignal): Promise<boolean> {
    try {
      if (!(await this.open()) || !(await this.moveToPendingRoot()) || signal.aborted) return false;
      const _meta = { broker: { promptId: id, lingerSeconds: LINGER_SECONDS } };
      const params = { sessionId: this.sessionId, prompt, _meta };
      const agent = await this.broker.getAgent();
      await agent.request("session/prompt", params, { cancellationSignal: signal });
      return true;
    } catch (error) {
      // The error of a started turn is reported by its end event.
      if (!this.promptQueue.has(id) || !this.isOpen) return false;
      if (isSessionNotFound(error)) this.handleSessionDeleted();
      else this.setErrorHint(getErrorHint(error, this.agent));
      return false;
    }
  }

  /** Returns the active file's root, if it differs from `cwd` and the chat has no prompt yet. */
  private getPendingRoot(): string | undefined {
    const hasPrompt = Boolean(this.title) || this.transcript.turns.some((turn) => turn.start);
    const root = hasPrompt || findWorktree(this.cwd) ? undefined : getActiveRoot();
    return root === this.cwd ? undefined : root;
  }

  /** Replaces the empty session with one in the pending root. Returns false if opening fails. */
  private async moveToPendingRoot(): Promise<boolean> {
    const root = this.getPendingRoot();
    if (!root || !this.sessionId) return true;
    const previous = { sessionId: this.sessionId, options: this.state.options };
    this.broker.listeners.delete(previous.sessionId);
    this.sessionId = this.openPromise = undefined;
    this.isOpen = false;
    this.cwd = root;
    const [isOpen] = await Promise.all([this.open(), this.closeSession(previous.sessionId)]);
    if (!isOpen) return false;
    for (const { id, currentValue } of previous.options) {
      const option = this.state.options.find((candidate) => candidate.id === id);
      if (typeof currentValue === "string" && option && option.currentValue !== currentValue)
        await this.setConfigOption(id, currentValue);
    }
    return true;
  }

  private async connect(): Promise<void> {
    const cwd = (this.cwd ??= getActiveRoot() ?? getRoots()[0]);
    if (!cwd)
      throw new SetupError({
        summary: "no folder open",
        message: "Open a folder for Gemini to work in.",
        actions: ["openFolder"],
      });
    const params = createSessionParams(cwd);
    const response = (await this.loadSession(params)) ?? (await this.createSession(params));
    this.agent = getSessionAgent(response);
    const configOptions = response.configOptions ?? [];
    this.handleEvent({ sessionUpdate: "config_option_update", configOptions });
    this.onChange(this, "reset");
  }

  /** Returns undefined if the chat has no session, or its session was deleted. */
  private async loadSession(
    params: acp.NewSessionRequest,
  ): Promise<acp.LoadSessionResponse | undefined> {
    const { sessionId } = this;
    if (!sessionId) return undefined;
    const agent = await this.broker.getAgent();
    this.transcript = { ...this.transcript, turns: [] };
    this.broker.listeners.set(sessionId, this);
    try {
      return await agent.request("session/load", { ...params, sessionId });
    } catch (error) {
      if (!isSessionNotFound(error)) throw error;
      this.clearSession();
      return undefined;
    }
  }

  private async createSession(params: acp.NewSessionRequest): Promise<acp.NewSessionResponse> {
    const agent = await this.broker.getAgent();
    const configOptions = this.agent && [{ configId: AGENT_OPTION_ID, value: this.agent.name }];
    const response: acp.NewSessionResponse = await agent.request("session/new", {
      ...params,
      configOptions,
    });
    this.sessionId = response.sessionId;
    this.broker.listeners.set(this.sessionId, this);
    return response;
  }

  private async closeSession(sessionId: string): Promise<void> {
    const clientCount =
      this.broker.liveSessions.find((session) => session.session_id === sessionId)?.clients
        .length ?? 1;
    if (this.isWorking && clientCount <= 1) await this.stop(); // Prevents lingering with no client.
    await (await this.broker.getAgent()).request("session/close", { sessionId });
  }

  restoreToDraft(prompt: acp.ContentBlock[]): void {
    this.draft = [this.draft, getPromptText(prompt)].filter(Boolean).join("\n\n");
    const blocks = prompt.filter((block) => block.type !== "text");
    const attachments = blocks.map((block) => ({
      label: getBlockLabel(block),
      icon: "attach",
      block,
    }));
    this.setAttachments([...this.attachments, ...attachments]);
    this.onChange(this, "draft");
  }

  private setErrorHint(errorHint: ErrorHint | undefined): void {
    this.errorHint = errorHint;
    this.onChange(this, "state");
  }

  /** A permission request carries an update, which may omit fields of the announced call. */
  private resolveToolCall(update: acp.ToolCallUpdate): acp.ToolCallUpdate {
    const turn = this.transcript.turns.at(-1);
    const calls = turn && !turn.end ? getToolCalls(turn) : [];
    return mergeToolCall(
      calls.find((call) => call.toolCallId === update.toolCallId),
      update,
    );
  }
}

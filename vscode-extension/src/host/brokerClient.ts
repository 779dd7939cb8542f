// The ACP connection to `gemini-broker --acp`. It is opened on first use and after a disconnect.
import * as acp from "@agentclientprotocol/sdk";
import { execFile, spawn } from "node:child_process";
import { homedir } from "node:os";
import { Readable, Writable } from "node:stream";
import { promisify } from "node:util";
import * as vscode from "vscode";
import { normalizeAgent, type Agent } from "../shared/agents";
import type { Question } from "../shared/messages";
import type { ChatEvent, TurnEvent } from "../shared/transcript";
import { readTextFile, writeTextFile } from "./documents";
import { findBrokerExecutable } from "./installer";

export interface LiveSession {
  tool: string;
  session_id: string;
  pid: number;
  work_dir: string;
  state: string;
  title: string | null;
  broker_pid: number | null;
  clients: { name: string | null; pid: number }[];
}

export interface SessionListener {
  handleEvent(event: ChatEvent): void;
  handleSessionDeleted(): void;
  handleAgentChanged(agent: Agent): void;
  reloadChanges(): void;
  requestPermission(
    request: acp.RequestPermissionRequest,
    signal: AbortSignal,
  ): Promise<acp.RequestPermissionResponse | undefined>;
  askQuestion(
    question: Omit<Question, "id">,
    signal: AbortSignal,
  ): Promise<acp.CreateElicitationResponse | undefined>;
}

type FormRequest = { sessionId: string; message: string; requestedSchema?: acp.ElicitationSchema };
type UpdateParams = { sessionId: string; update: ChatEvent };

const REWOUND = "_broker/rewound";
const API_KEY_SECRET = "apiKey";
const CAPABILITIES: acp.ClientCapabilities = {
  fs: { readTextFile: true, writeTextFile: true },
  elicitation: { form: {} },
  session: { notices: {}, compaction: {} },
  _meta: { terminal_output: true, broker: { turns: true, rewind: true, replayWarnings: true } },
};

export class BrokerClient implements vscode.Disposable {
  readonly listeners = new Map<string, SessionListener>();
  readonly connectionLost = new vscode.EventEmitter<void>();
  readonly changed = new vscode.EventEmitter<void>();
  liveSessions: LiveSession[] = [];
  progress?: string;
  private executablePath?: Promise<string>;
  private connection?: Promise<acp.ClientConnection>;
  private isDisposed = false;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.OutputChannel,
  ) {}

  get hasConnection(): boolean {
    return this.connection !== undefined;
  }

  async getAgent(): Promise<acp.ClientContext> {
    this.connection ??= this.connect().catch((error: unknown) => {
      this.connection = this.executablePath = undefined;
      throw error;
    });
    return (await this.connection).agent;
  }

  getExecutablePath(): Promise<string> {
    const find = () =>
      findBrokerExecutable(this.context, (progress) => this.reportProgress(progress));
    return (this.executablePath ??= find().finally(() => this.reportProgress(undefined)));
  }

  /** Runs `gemini-broker` with `args` and returns its stdout. A failure's message is its stderr. */
  async runCommand(args: string[], cwd?: string): Promise<string> {
    const executablePath = await this.getExecutablePath();
    try {
      return (await promisify(execFile)(executablePath, args, { cwd, maxBuffer: 2 ** 28 })).stdout;
    } catch (error) {
      const message = (error as { stderr?: string }).stderr?.trim().replace(/^Error: /, "");
      throw message ? new Error(message, { cause: error }) : error;
    }
  }

  getApiKey(): Thenable<string | undefined> {
    return this.context.secrets.get(API_KEY_SECRET);
  }

  async setApiKey(key: string | undefined): Promise<void> {
    await (key
      ? this.context.secrets.store(API_KEY_SECRET, key)
      : this.context.secrets.delete(API_KEY_SECRET));
    await this.restart();
  }

  /** Closes the connection, which triggers a reconnect. Running turns continue (`lingerSeconds`). */
  async restart(): Promise<void> {
    this.executablePath = undefined;
    const connection = await this.connection?.catch(() => undefined);
    if (connection) connection.close();
    else if (!this.isDisposed) this.connectionLost.fire();
  }

  reportProgress(progress: string | undefined): void {
    this.progress = progress;
    this.changed.fire();
  }

  dispose(): void {
    this.isDisposed = true;
    void this.restart();
  }

  private async connect(): Promise<acp.ClientConnection> {
    const flags = vscode.workspace.getConfiguration("geminiBroker").get<string[]>("arguments", []);
    const cwd = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? homedir();
    const child = spawn(await this.getExecutablePath(), ["--acp", ...flags], {
      cwd,
      windowsHide: true,
    });
    let lastStderrChunk = "";
    child.stderr
      .setEncoding("utf8")
      .on("data", (text: string) => this.log.append((lastStderrChunk = text)));
    const input = Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>;
    const output = Writable.toWeb(child.stdin) as WritableStream<Uint8Array>;
    const { readable, writable } = acp.ndJsonStream(output, input);
    const stream = {
      readable: readable.pipeThrough(new TransformStream({ transform: routeRewound })),
      writable,
    };
    const connection = this.createClientApp().connect(stream);
    child.on("error", (error) => connection.close(error));
    void connection.closed.then(() => child.stdin.destroy());
    try {
      await this.initialize(connection.agent);
    } catch (error) {
      const hasExited = connection.signal.aborted;
      connection.close();
      throw hasExited ? new Error(`The broker did not start. ${lastStderrChunk}`) : error;
    }
    void connection.closed.then(() => {
      this.connection = undefined;
      this.setLiveSessions([]);
      if (!this.isDisposed) this.connectionLost.fire();
    });
    return connection;
  }

  private async initialize(agent: acp.ClientContext): Promise<void> {
    const { version } = this.context.extension.packageJSON as { version: string };
    await agent.request("initialize", {
      protocolVersion: acp.PROTOCOL_VERSION,
      clientInfo: { name: "vscode", version },
      clientCapabilities: CAPABILITIES,
    });
    const key = await this.getApiKey();
    if (key) {
      await agent.request("authenticate", {
        methodId: "gemini-api-key",
        _meta: { "api-key": key },
      });
    }
    const response = await agent.request<{ sessions: LiveSession[] }>("_broker/live", {
      subscribe: true,
    });
    this.setLiveSessions(response.sessions);
  }

  private createClientApp(): acp.ClientApp {
    return acp
      .client({ name: "vscode" })
      .onNotification("session/update", ({ params }) => {
        this.listeners.get(params.sessionId)?.handleEvent(params.update);
      })
      .onNotification(
        "_broker/turn",
        castParams<TurnEvent & { sessionId: string }>,
        ({ params }) => {
          const { sessionId, ...fields } = params;
          this.listeners.get(sessionId)?.handleEvent({ ...fields, sessionUpdate: "_broker/turn" });
        },
      )
      .onNotification(
        "_broker/live_changed",
        castParams<{ sessions: LiveSession[] }>,
        ({ params }) => {
          this.setLiveSessions(params.sessions);
        },
      )
      .onNotification(
        "_broker/session_closed",
        castParams<{ sessionId: string; reason: string }>,
        ({ params }) => {
          if (params.reason === "deleted")
            this.listeners.get(params.sessionId)?.handleSessionDeleted();
        },
      )
      .onNotification(
        "_broker/changes_updated",
        castParams<{ sessionId: string }>,
        ({ params }) => {
          this.listeners.get(params.sessionId)?.reloadChanges();
        },
      )
      .onNotification(
        "_broker/agent_changed",
        castParams<{ sessionId: string; agent: Agent }>,
        ({ params }) => {
          this.listeners.get(params.sessionId)?.handleAgentChanged(normalizeAgent(params.agent));
        },
      )
      .onNotification(REWOUND, castParams<UpdateParams>, ({ params }) => {
        this.listeners.get(params.sessionId)?.handleEvent(params.update);
      })
      .onNotification("_broker/progress", castParams<{ message: string }>, ({ params }) => {
        this.reportProgress(params.message);
      })
      .onRequest("session/request_permission", ({ params, signal }) =>
        requireResponse(this.listeners.get(params.sessionId)?.requestPermission(params, signal)),
      )
      .onRequest("elicitation/create", ({ params, signal }) => {
        const { sessionId, message, requestedSchema: schema } = params as FormRequest;
        if (!schema) throw acp.RequestError.invalidParams(undefined, 'mode must be "form"');
        return requireResponse(
          this.listeners.get(sessionId)?.askQuestion({ message, schema }, signal),
        );
      })
      .onRequest("fs/read_text_file", ({ params }) => withErrorMessage(readTextFile(params)))
      .onRequest("fs/write_text_file", ({ params }) => withErrorMessage(writeTextFile(params)));
  }

  private setLiveSessions(sessions: LiveSession[]): void {
    this.liveSessions = sessions;
    this.changed.fire();
  }
}

/** Gives the `_broker/rewound` update its own method, because the SDK rejects unknown kinds. */
function routeRewound(
  message: acp.AnyMessage,
  controller: TransformStreamDefaultController<acp.AnyMessage>,
): void {
  const { params } = message as { params?: Partial<UpdateParams> };
  const isRewound = params?.update?.sessionUpdate === REWOUND;
  controller.enqueue(isRewound ? { ...message, method: REWOUND } : message);
}

function castParams<T>(params: unknown): T {
  return params as T;
}

/** Rejects a withdrawn request. An error leaves it open for other clients; a response would not. */
async function requireResponse<T>(result: Promise<T | undefined> | undefined): Promise<T> {
  const response = await result;
  if (!response) throw new acp.RequestError(-32800, "The chat was closed.");
  return response;
}

/** Rethrows a failure with its message. The SDK would send only "Internal error" to the model. */
function withErrorMessage<T>(result: Promise<T>): Promise<T> {
  return result.catch((error: Error) =>
    Promise.reject(
      error instanceof acp.RequestError ? error : new acp.RequestError(-32603, error.message),
    ),
  );
}

// One session: a Gemini `Config` of its own, opened as the terminal UI opens it.
import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

import { signIn } from "./auth.mjs";
import { ChatFile } from "./chat_file.mjs";
import { sendAvailableCommands } from "./commands.mjs";
import { INTERNAL_ERROR, INVALID_PARAMS, RpcError } from "./connection.mjs";
import { currentSession } from "./context.mjs";
import { routeFileAccess } from "./files.mjs";
import { MemoryState } from "./memory_state.mjs";
import { configureModelRequests, resolveApiModels } from "./model_requests.mjs";
import { restrictTools } from "./restrictions.mjs";
import { killJobs } from "./shell.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";
import { describeUntrustedDirectories } from "./trust.mjs";
import { Turn } from "./turn.mjs";

/**
 * What all sessions of the process share.
 * @typedef {object} Host
 * @property {import("./connection.mjs").Connection} connection
 * @property {any} startupConfig
 * @property {any} settings
 * @property {any} argv
 */

/** Gemini emits these events process-wide. Each goes to the session whose code emitted it. */
export function installEventRouting() {
  /** @type {(event: string, handler: (session: Session, payload: any) => void) => void} */
  const route = (event, handler) =>
    gemini.coreEvents.on(gemini.CoreEvent[event], (/** @type {any} */ payload) => {
      const session = currentSession.getStore();
      if (session) handler(session, payload);
    });
  route("ApprovalModeChanged", (session, { mode }) => session.onModeChanged(mode));
  route("RetryAttempt", (session, retry) => session.turn?.onRetry(retry));
  route("HookSystemMessage", (session, { hookName, message }) =>
    session.sendNotice("info", `Hook ${hookName}:`, message),
  );
  route("UserFeedback", (session, { severity, message }) => {
    if (severity !== "info") session.sendNotice(severity, "Gemini reports:", message);
  });
}

/** Gemini only logs the failure of an MCP server, and without its name. */
export function installMcpHooks() {
  for (const method of ["connect", "discoverInto"]) {
    wrapFunction(gemini.McpClient.prototype, method, async function (start, ...args) {
      const session = currentSession.getStore();
      const name = this.getServerName();
      session?.pendingMcpServers.add(name);
      try {
        return await start(...args);
      } catch (/** @type {any} */ error) {
        session?.mcpErrors.set(name, String(error?.message ?? error));
        throw error;
      } finally {
        session?.pendingMcpServers.delete(name);
      }
    });
  }
}

export class Session {
  /** @type {any} */
  config;
  /** @type {Turn | undefined} */
  turn;
  chatFile = new ChatFile(this);
  memoryState = new MemoryState(this);
  /** @type {Set<string>} */
  pendingMcpServers = new Set();
  /** By server name. @type {Map<string, string>} */
  mcpErrors = new Map();
  /** The tools that the bridge adds to Gemini's, except in unattended turns. @type {string[]} */
  attendedTools = [];
  /** The first rule whose pattern matches the model applies. @type {{pattern: string, thinkingConfig?: object}[]} */
  thinkingRules = [];
  /** The mode to return to after a turn with restrictions. @type {string | undefined} */
  #savedMode;
  /** The source for the SessionStart hook, until that has fired. @type {string | undefined} */
  #startSource;
  /** Notices from outside a turn wait for the next one. @type {Map<string, object>} */
  #pendingNotices = new Map();
  /** @type {Promise<unknown>} */
  #turnResult = Promise.resolve();

  /** @param {Host} host @param {any} params */
  constructor(host, params) {
    this.host = host;
    /** @type {string} */
    this.id = params.sessionId;
    /** @type {{mode: string, text: string} | undefined} */
    this.systemPrompt = params._meta.gemini.systemPrompt;
    /** The directories whose files the daemon serves, by given and by real path. @type {string[]} */
    this.directories = [params.cwd, ...(params.additionalDirectories ?? [])].flatMap((path) => [
      path,
      fs.realpathSync(path),
    ]);
  }

  /** @type {(host: Host, params: any) => Promise<Session>} */
  static async open(host, params) {
    const session = new Session(host, params);
    try {
      await currentSession.run(session, () => session.#initialize(params));
    } catch (error) {
      session.chatFile.close();
      await session.config?.dispose();
      throw error;
    }
    setImmediate(() => currentSession.run(session, () => sendAvailableCommands(session)));
    return session;
  }

  /** @param {any} params */
  async #initialize({ cwd, mcpServers, _meta }) {
    const { history, memoryState, timeoutSeconds } = _meta.gemini;
    const { settings, argv, startupConfig } = this.host;
    const { merged } = settings;
    const editorServers = mcpServers.map((/** @type {any} */ server) => [
      server.name,
      convertMcpServer(server, cwd),
    ]);
    const sessionSettings = {
      ...merged,
      mcpServers: { ...merged.mcpServers, ...Object.fromEntries(editorServers) },
      // Nobody can type into a pseudo-terminal, and closing one would end the command's jobs.
      tools: { ...merged.tools, shell: { ...merged.tools.shell, enableInteractiveShell: false } },
    };
    const config = await gemini.loadCliConfig(sessionSettings, this.id, argv, {
      cwd,
      projectHooks: settings.workspace.settings.hooks,
      loadedSettings: settings,
      // Any value but undefined saves a run of git for each session.
      worktreeSettings: startupConfig.getWorktreeSettings() ?? false,
    });
    this.config = config;
    configureModelRequests(this);
    gemini.createPolicyUpdater(config.getPolicyEngine(), config.getMessageBus(), config.storage);
    await signIn(config, settings);
    routeFileAccess(this);
    const client = config.getGeminiClient();
    if (history) client.initialize = () => this.chatFile.restore(history);
    this.#startSource = history ? "resume" : "startup";

    const timer = new AbortController();
    const timeout = sleep(timeoutSeconds * 1000, "timeout", { signal: timer.signal });
    const outcome = await Promise.race([config.initialize(), timeout]).finally(() => timer.abort());
    if (outcome === "timeout") {
      const data = { silentMcpServers: [...this.pendingMcpServers] };
      throw new RpcError(INTERNAL_ERROR, `The session did not open in ${timeoutSeconds} s.`, data);
    }
    await this.memoryState.start(memoryState);
    gemini.startAutoMemoryIfEnabled(config);
  }

  /** Returns the response to `session/new` and `session/load`. */
  async describe() {
    const { config } = this;
    const { settings, argv } = this.host;
    const models = gemini.buildAvailableModels(config, settings);
    const modelIds = models.availableModels.map((/** @type {any} */ { modelId }) => modelId);
    const facts = {
      apiModels: resolveApiModels(config, [...modelIds, models.currentModelId]),
      untrustedDirectories: await describeUntrustedDirectories(config, settings, argv),
      failedMcpServers: [...this.mcpErrors].map(([name, error]) => ({ name, error })),
      retention: describeRetention(config, settings),
    };
    return {
      sessionId: this.id,
      modes: { availableModes: this.#getModes(), currentModeId: config.getApprovalMode() },
      models,
      _meta: { gemini: facts },
    };
  }

  /** @param {any} params */
  runPrompt(params) {
    return (this.#turnResult = currentSession.run(this, () => this.#runTurn(params)));
  }

  cancelTurn() {
    this.turn?.cancel();
  }

  /** @param {any[]} blocks */
  steerTurn(blocks) {
    if (!this.turn?.addSteering(blocks)) {
      throw new RpcError(INVALID_PARAMS, "No turn is running in the agent. Send a prompt instead.");
    }
  }

  async clearContext() {
    const client = this.config.getGeminiClient();
    const { turn } = this;
    await this.config.getHookSystem()?.fireSessionEndEvent("clear");
    this.turn = undefined; // The new chat's first record must not be marked as the user's prompt.
    await client.resetChat().finally(() => (this.turn = turn));
    this.#startSource = "clear";
    await this.#fireSessionStart();
    this.sendUpdate({ sessionUpdate: "plan", entries: [] });
    this.sendContextUsage(client.getChat().getLastPromptTokenCount());
  }

  /** @type {(used: number, model?: string) => void} */
  sendContextUsage(used, model) {
    const size = gemini.tokenLimit(model || this.config.getModel());
    this.sendUpdate({ sessionUpdate: "usage_update", used, size });
  }

  /** @param {string} mode */
  setMode(mode) {
    this.#requireMode(mode);
    if (this.#savedMode) this.#savedMode = mode;
    else currentSession.exit(() => this.config.setApprovalMode(mode));
  }

  /** @param {string} model */
  setModel(model) {
    currentSession.run(this, () => this.config.setModel(model));
  }

  /** Reports a change that a tool or an approval made. @param {string} mode */
  onModeChanged(mode) {
    if (!this.#savedMode)
      this.sendUpdate({ sessionUpdate: "current_mode_update", currentModeId: mode });
  }

  async close() {
    this.cancelTurn();
    killJobs(this);
    await this.#turnResult.catch(() => {});
    if (!this.#startSource) await this.config.getHookSystem()?.fireSessionEndEvent("exit");
    this.chatFile.close();
    await this.config.dispose();
  }

  /** @param {string} method @param {object} params */
  sendNotification(method, params) {
    this.host.connection.sendNotification(method, { sessionId: this.id, ...params });
  }

  /** @param {object} update */
  sendUpdate(update) {
    this.sendNotification("session/update", { update });
  }

  /** @type {(severity: string, title: string, description: string) => void} */
  sendNotice(severity, title, description) {
    const notice = { sessionUpdate: "notice", severity, title, description };
    if (this.turn) this.sendUpdate(notice);
    else this.#pendingNotices.set(description, notice);
  }

  /** @param {any} params */
  async #runTurn({ prompt, _meta }) {
    /** @type {import("./turn.mjs").TurnOptions} */
    const options = _meta?.gemini ?? {};
    const { restrictions } = options;
    const turn = new Turn(this, options);
    let removeRestrictions;
    try {
      this.turn = turn;
      for (const notice of this.#pendingNotices.values()) this.sendUpdate(notice);
      this.#pendingNotices.clear();
      if (restrictions) {
        this.#requireMode(restrictions.mode);
        this.#savedMode = this.config.getApprovalMode();
        this.config.setApprovalMode(restrictions.mode);
        removeRestrictions = await restrictTools(this.config, restrictions, (update) =>
          this.sendUpdate(update),
        );
      }
      await this.#fireSessionStart();
      return await turn.run(prompt);
    } finally {
      turn.dispose();
      this.turn = undefined;
      await removeRestrictions?.();
      if (this.#savedMode) this.config.setApprovalMode(this.#savedMode);
      this.#savedMode = undefined;
    }
  }

  /** Fires with the first prompt, since editors open sessions that are never used. */
  async #fireSessionStart() {
    const source = this.#startSource;
    this.#startSource = undefined;
    const output = source && (await this.config.getHookSystem()?.fireSessionStartEvent(source));
    const context = output?.getAdditionalContext();
    if (context) {
      const parts = [{ text: `<hook_context>${context}</hook_context>` }];
      const { turn } = this;
      this.turn = undefined; // The record must not be marked as the user's prompt.
      this.config.getGeminiClient().getChat().addHistory({ role: "user", parts });
      this.turn = turn;
    }
  }

  /** @returns {{id: string}[]} */
  #getModes() {
    const modes = gemini.buildAvailableModes(this.config.isPlanEnabled());
    const { security, admin } = this.host.settings.merged;
    const isYoloDisabled = security.disableYoloMode || admin?.secureModeEnabled;
    return modes.filter((/** @type {{id: string}} */ { id }) => id !== "yolo" || !isYoloDisabled);
  }

  /** @param {string} mode */
  #requireMode(mode) {
    if (!this.#getModes().some(({ id }) => id === mode)) {
      throw new RpcError(INVALID_PARAMS, `The mode ${mode} is disabled by Gemini's settings.`);
    }
  }
}

/** Returns an editor's MCP server in the form of Gemini's settings. @type {(server: any, cwd: string) => object} */
function convertMcpServer(server, cwd) {
  // Gemini expands variables in these values, but an editor's are literal.
  /** @param {{name: string, value: string}[]} pairs */
  const toObject = (pairs) =>
    Object.fromEntries(pairs.map(({ name, value }) => [name, value.replaceAll("$", "\\$")]));
  if (server.type === "http") return { httpUrl: server.url, headers: toObject(server.headers) };
  if (server.type === "sse")
    return { url: server.url, type: "sse", headers: toObject(server.headers) };
  return { command: server.command, args: server.args, env: toObject(server.env), cwd };
}

/** Returns the retention limits, if a settings file sets them and Gemini accepts them. @type {(config: any, settings: any) => object | undefined} */
function describeRetention(config, settings) {
  const scopes = [settings.system, settings.systemDefaults, settings.user];
  if (config.isTrustedFolder()) scopes.push(settings.workspace);
  const explicit = Object.assign(
    {},
    ...scopes.map((scope) => scope.settings.general?.sessionRetention),
  );
  const retention = settings.merged.general.sessionRetention;
  if (!Object.keys(explicit).length || gemini.validateRetentionConfig(config, retention)) return;
  // Gemini's default age applies only where retention is switched on without any limit.
  const maxAge = explicit.maxAge ?? (explicit.enabled && !retention.maxCount && retention.maxAge);
  const maxAgeSeconds = maxAge ? gemini.parseRetentionPeriod(maxAge) / 1000 : undefined;
  return { maxAgeSeconds, maxCount: retention.maxCount };
}

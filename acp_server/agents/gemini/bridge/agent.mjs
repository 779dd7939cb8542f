// The methods that the daemon calls. This replaces Gemini's own ACP server.
import { getAuthStatus, logOut } from "./auth.mjs";
import { listMcpServers } from "./built_in_commands.mjs";
import { Connection, NOT_FOUND, RpcError } from "./connection.mjs";
import { createModelOnlyMethods } from "./model_only.mjs";
import { listTools } from "./restrictions.mjs";
import { Session } from "./session.mjs";
import { cancelCommand, listJobs, stopJob } from "./shell.mjs";
import { gemini } from "./symbols.mjs";
import { saveTrustRule } from "./trust.mjs";

/**
 * Serves stdio until EOF. The arguments are those of Gemini's start-up.
 * @type {(startupConfig: any, settings: any, argv: any) => Promise<void>}
 */
export async function serveAcp(startupConfig, settings, argv) {
  const connection = new Connection(gemini.createWorkingStdio().stdout);
  const host = { connection, startupConfig, settings, argv };
  /** @type {Map<string, Session>} */
  const sessions = new Map();

  /** @param {{sessionId: string}} params */
  function getSession({ sessionId }) {
    const session = sessions.get(sessionId);
    if (!session) throw new RpcError(NOT_FOUND, `Session not found: ${sessionId}`);
    return session;
  }

  /** @param {{sessionId: string}} params */
  async function closeSession({ sessionId }) {
    const session = sessions.get(sessionId);
    sessions.delete(sessionId);
    await session?.close();
  }

  /** @param {any} params */
  async function openSession(params) {
    await closeSession(params);
    const session = await Session.open(host, params);
    sessions.set(session.id, session);
    return session.describe();
  }

  /** The last opening or closing of each session, by id. @type {Map<string, Promise<unknown>>} */
  const lastOperations = new Map();

  /**
   * Makes `operation` wait for the earlier ones, so that a close cannot overtake its opening.
   * @type {(operation: (params: any) => Promise<any>) => (params: any) => Promise<any>}
   */
  const serializeBySession = (operation) => (params) => {
    const { sessionId } = params;
    /** @type {Promise<any>} */
    const result = Promise.allSettled([lastOperations.get(sessionId)])
      .then(() => operation(params))
      .finally(() => lastOperations.get(sessionId) === result && lastOperations.delete(sessionId));
    lastOperations.set(sessionId, result);
    return result;
  };

  await connection.serve(process.stdin, {
    initialize: () => ({
      protocolVersion: 1,
      agentCapabilities: { loadSession: true, sessionCapabilities: { close: {} } },
      _meta: { gemini: { bridge: true, version: startupConfig.clientVersion } },
    }),
    "session/new": serializeBySession(openSession),
    "session/load": serializeBySession(openSession),
    "session/close": serializeBySession(closeSession),
    "session/prompt": (params) => getSession(params).runPrompt(params),
    "session/cancel": (params) => getSession(params).cancelTurn(),
    "session/set_mode": (params) => getSession(params).setMode(params.modeId),
    "session/set_model": (params) => getSession(params).setModel(params.modelId),
    "_session/steering": (params) => getSession(params).steerTurn(params.prompt),
    "_gemini/set_thinking": (params) => void (getSession(params).thinkingRules = params.rules),
    "_gemini/cancel_tool_call": (params) => cancelCommand(getSession(params), params.toolCallId),
    "_gemini/jobs": (params) => ({ jobs: listJobs(getSession(params)) }),
    "_gemini/stop_job": (params) => stopJob(getSession(params), params.pid),
    "_gemini/mcp_servers": (params) => ({ servers: listMcpServers(getSession(params).config) }),
    "_gemini/tools": (params) => {
      const { config, attendedTools } = getSession(params);
      const isOffered = (/** @type {string} */ name) =>
        !params.mode || !attendedTools.includes(name);
      return { tools: listTools(config, params).filter(isOffered) };
    },
    "_gemini/chat_file": (params) => ({ isModified: getSession(params).chatFile.isModified() }),
    "_gemini/export_state": (params) => ({ state: getSession(params).memoryState.export() }),
    "_gemini/save_trust": saveTrustRule,
    "_gemini/auth_status": () => getAuthStatus(settings),
    "_gemini/logout": () => logOut(settings),
    ...createModelOnlyMethods(host),
  });
  await Promise.allSettled([...sessions.values()].map((session) => session.close()));
  await gemini.runExitCleanup();
  process.exit(0);
}

// What a session holds in memory and not in its chat file. The daemon exports it before it closes
// an idle session, and passes it to the process that restores the session.
import { currentSession } from "./context.mjs";
import { listJobs } from "./shell.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/**
 * @typedef {object} ExportedState
 * @property {object[]} approvals The messages that added the "always allow" rules.
 * @property {[method: string, ...args: unknown[]][]} calls
 * @property {[pid: number, job: object][]} finishedJobs The model can still read their output.
 */

/** The methods that change the state, each with its receiver. @type {Record<string, (config: any) => any>} */
const RECEIVERS = {
  addDirectory: (config) => config.getWorkspaceContext(), // That of an activated skill.
  addReadOnlyPath: (config) => config.getWorkspaceContext(),
  addSessionApproval: (config) => config.sandboxPolicyManager,
  setApprovedPlanPath: (config) => config,
  setTopic: (config) => config.topicState,
  reset: (config) => config.topicState,
};

export function installMcpCallHook() {
  wrapFunction(gemini.DiscoveredMCPToolInvocation.prototype, "execute", (execute, ...args) => {
    const session = currentSession.getStore();
    if (session) session.memoryState.hasCalledMcpTool = true;
    return execute(...args);
  });
}

export class MemoryState {
  hasCalledMcpTool = false;
  /** @type {ExportedState["approvals"]} */
  #approvals = [];
  /** @type {ExportedState["calls"]} */
  #calls = [];
  #session;

  /** @param {import("./session.mjs").Session} session */
  constructor(session) {
    this.#session = session;
  }

  /** Applies `state`, and records all changes from now on. @param {ExportedState} [state] */
  async start(state) {
    const { config, id } = this.#session;
    const messageBus = config.getMessageBus();
    messageBus.subscribe(gemini.MessageBusType.UPDATE_POLICY, (/** @type {object} */ message) =>
      this.#approvals.push({ ...message, persist: false }),
    );
    for (const [method, getReceiver] of Object.entries(RECEIVERS)) {
      wrapFunction(getReceiver(config), method, (original, ...args) => {
        const result = original(...args);
        this.#calls.push([method, ...args]);
        return result;
      });
    }
    if (!state) return;
    for (const message of state.approvals) await messageBus.publish(message);
    for (const [method, ...args] of state.calls) {
      try {
        RECEIVERS[method](config)[method](...args.map((arg) => arg ?? undefined));
      } catch {
        // The directory has been deleted since.
      }
    }
    config.getGeminiClient().updateSystemInstruction();
    gemini.ShellExecutionService.backgroundProcessHistory.set(id, new Map(state.finishedJobs));
  }

  /** Returns undefined if closing the session would end something. @returns {ExportedState | undefined} */
  export() {
    const session = this.#session;
    const jobs = [...(gemini.ShellExecutionService.backgroundProcessHistory.get(session.id) ?? [])];
    const remoteAgents = [gemini.RemoteAgentInvocation, gemini.RemoteSessionInvocation];
    const needsProcess =
      listJobs(session).length ||
      jobs.some(([, { status }]) => status === "running") ||
      // A server may hold a browser, a transaction or a login.
      this.hasCalledMcpTool ||
      gemini.BrowserManager.instances.size ||
      currentSession.run(session, () => remoteAgents.some((agent) => agent.sessionState.size)) ||
      // A container loses its files outside the workspace.
      (process.env.SANDBOX && process.env.SANDBOX !== "sandbox-exec");
    if (needsProcess) return undefined;
    return { approvals: this.#approvals, calls: this.#calls, finishedJobs: jobs };
  }
}

// Gemini assumes one session in a process. This gives each session its own copy of that state.
import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/** Their payloads name no session, so the listeners of every session would react to them. */
const SESSION_EVENTS = ["ModelChanged", "MemoryChanged", "AgentsRefreshed", "McpProgress"];

export function installIsolation() {
  // Approvals of MCP tools.
  scopeToSession(gemini.DiscoveredMCPToolInvocation, "allowlist", () => new Set());
  // Conversations with remote subagents.
  scopeToSession(gemini.RemoteAgentInvocation, "sessionState", () => new Map());
  scopeToSession(gemini.RemoteSessionInvocation, "sessionState", () => new Map());
  // Each new `Config` points these two at itself: the receiver of background commands' output, and
  // the safety checker that derives a policy from the user's prompt.
  scopeToSession(gemini.ExecutionLifecycleService, "injectionService");
  scopeToSession(gemini.ConsecaSafetyChecker, "instance");

  const { coreEvents, CoreEvent } = gemini;
  const scopedEvents = SESSION_EVENTS.map((name) => CoreEvent[name]);
  const owners = new WeakMap();
  coreEvents.on("newListener", (/** @type {string} */ _, /** @type {Function} */ listener) =>
    owners.set(listener, currentSession.getStore()),
  );
  wrapFunction(coreEvents, "emit", (emit, event, ...args) => {
    const session = currentSession.getStore();
    if (!session || !scopedEvents.includes(event)) return emit(event, ...args);
    for (const listener of coreEvents.listeners(event)) {
      if ((owners.get(listener) ?? session) === session) listener(...args);
    }
    return true;
  });
}

/**
 * Replaces the static field `owner[name]` by one value for each session.
 * @type {(owner: object, name: string, createValue?: () => unknown) => void}
 */
function scopeToSession(owner, name, createValue) {
  const values = new WeakMap();
  const getKey = () => currentSession.getStore() ?? owner;
  Object.defineProperty(owner, name, {
    get() {
      if (!values.has(getKey())) values.set(getKey(), createValue?.());
      return values.get(getKey());
    },
    set(value) {
      values.set(getKey(), value);
    },
  });
}

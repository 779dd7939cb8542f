// Limits what one turn may do. Gemini's own decision stands unless it is more permissive.
// `allowRules` override only Gemini's built-in defaults, never a configured rule.
import { INVALID_PARAMS, RpcError } from "./connection.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/**
 * @typedef {object} Restrictions
 * @property {string} mode The approval mode of the turn.
 * @property {string} modeRule The name under which a decision by `mode` is reported.
 * @property {string[]} allowRules Each is `TOOL` or `TOOL(PREFIX)`.
 * @property {string[]} [enabledTools]
 * @property {string[]} [disabledTools]
 */

/** Rules of Gemini's built-in policy files have priorities below this. */
const FIRST_CONFIGURED_PRIORITY = 2;
/** Above Gemini's default for each tool, and below its rules for sensitive calls. */
const ALLOW_RULE_PRIORITY = 1.02;
const SHELL_TOOL = "run_shell_command";
/** Gemini allows this in autoEdit mode, although it is no edit. */
const NETWORK_TOOL = "web_fetch";
/** Gemini offers these in some modes only. */
const MODAL_TOOLS = ["enter_plan_mode", "exit_plan_mode", "ask_user"];

/**
 * Returns the sorted names of the tools that the model is offered under the filters.
 * @type {(config: any, filters: {enabledTools?: string[], disabledTools?: string[]}) => string[]}
 */
export function listTools(config, { enabledTools, disabledTools = [] }) {
  /** @type {string[]} */
  const offered = config.getToolRegistry().getAllToolNames().sort();
  const conflicting = disabledTools.filter((name) => enabledTools?.includes(name));
  const named = [...(enabledTools ?? []), ...disabledTools];
  const unknown = named.filter((name) => !offered.includes(name) && !MODAL_TOOLS.includes(name));
  const remaining = offered.filter(
    (name) => (enabledTools ?? offered).includes(name) && !disabledTools.includes(name),
  );
  const problem =
    (conflicting.length && `Both enabled and disabled: ${conflicting.join(", ")}.`) ||
    (unknown.length &&
      `Unknown tool: ${unknown.join(", ")}. The tools are: ${offered.join(", ")}.`) ||
    (!remaining.length && "Leave one tool enabled: with none, the API rejects Gemini's request.");
  if (problem) throw new RpcError(INVALID_PARAMS, problem);
  return remaining;
}

/** Converts `TOOL` or `TOOL(PREFIX)` to a policy rule. @param {string} text */
function parseAllowRule(text) {
  const source = `--allow ${text}`;
  const [, toolName, prefix] = /^([\w.:*-]+)(?:\(\s*(\S.*?)\s*\))?$/.exec(text) ?? [];
  if (!toolName || (prefix && toolName !== SHELL_TOOL)) {
    throw new RpcError(INVALID_PARAMS, `${source}: expected TOOL or ${SHELL_TOOL}(PREFIX).`);
  }
  const rule = { toolName, decision: "allow", priority: ALLOW_RULE_PRIORITY, source };
  if (!prefix) return { ...rule, allowRedirection: true, allowCommandSubstitution: true };
  const [pattern] = gemini.buildArgsPatterns(undefined, prefix);
  const argsPattern = gemini.compileGeneratedPattern(pattern, source);
  if (!argsPattern) throw new RpcError(INVALID_PARAMS, `${source}: the prefix is invalid.`);
  return { ...rule, argsPattern };
}

/** The policy engines under restrictions. @type {WeakMap<object, (update: object) => void>} */
const updateSenders = new WeakMap();
let isRuleReportingInstalled = false;

/** Reports the deciding rule of each call. The policy engine itself gets no call id. */
function installRuleReporting() {
  if (isRuleReportingInstalled) return;
  isRuleReportingInstalled = true;
  wrapFunction(gemini, "checkPolicy", async (checkPolicy, call, config, ...args) => {
    const result = await checkPolicy(call, config, ...args);
    // Headless Gemini does not report the calls of subagents.
    if (config.isInteractive() || !call.request.parentCallId) {
      updateSenders.get(config.getPolicyEngine())?.({
        sessionUpdate: "tool_call_update",
        toolCallId: call.request.callId,
        _meta: { gemini: { rule: result.rule?.source } },
      });
    }
    return result;
  });
}

/**
 * Applies `restrictions` to the session's policy and tools, subagents included.
 * @param {any} config
 * @param {Restrictions} restrictions
 * @param {(update: object) => void} sendUpdate
 * @returns {Promise<() => Promise<void>>} Removes them again.
 */
export async function restrictTools(config, restrictions, sendUpdate) {
  const { mode, modeRule, enabledTools, disabledTools = [] } = restrictions;
  listTools(config, restrictions);
  const allowRules = restrictions.allowRules.map(parseAllowRule);
  /** @type {string[]} */
  const knownTools = [...config.getToolRegistry().allKnownTools.keys()];
  for (const { toolName, source } of allowRules) {
    if (!toolName.endsWith("*") && !knownTools.includes(toolName)) {
      throw new RpcError(INVALID_PARAMS, `${source}: unknown tool. See --list-tools.`);
    }
  }
  /** @param {string} name */
  const isHidden = (name) =>
    disabledTools.includes(name) ||
    // A subagent ends by calling this tool.
    (enabledTools !== undefined && !enabledTools.includes(name) && name !== "complete_task");

  const engine = config.getPolicyEngine();
  for (const rule of allowRules) engine.addRule(rule);
  installRuleReporting();
  updateSenders.set(engine, sendUpdate);
  const builtInEngine = new gemini.PolicyEngine({
    rules: engine
      .getRules()
      .filter((/** @type {any} */ rule) => rule.priority < FIRST_CONFIGURED_PRIORITY),
    approvalMode: mode,
    sandboxManager: config.sandboxManager,
    isTrustedFolder: () => config.isTrustedFolder(),
  });
  wrapFunction(engine, "check", async (check, call, ...args) => {
    const [, annotations] = args;
    const result = await check(call, ...args);
    const isConfigured = result.rule?.priority >= FIRST_CONFIGURED_PRIORITY;
    if (result.decision === "deny" && isConfigured) return result;
    const builtIn = mode === "yolo" ? result : await builtInEngine.check(call, ...args);
    const allowRule = allowRules.find(({ source }) => source === builtIn.rule?.source);
    const isAllowed =
      mode === "yolo" ||
      annotations?.readOnlyHint === true ||
      (builtIn.decision === "allow" && (allowRule || call.name !== NETWORK_TOOL));
    if (!isAllowed || isHidden(call.name)) {
      const source = isAllowed ? "the tool filter" : modeRule;
      return { decision: "deny", rule: { source, denyMessage: `${source} does not allow it.` } };
    }
    if (result.decision !== "allow") return result;
    return { ...result, rule: { ...result.rule, source: allowRule?.source ?? modeRule } };
  });
  wrapFunction(config, "getExcludeTools", (getExcludeTools, metadata, toolNames) => {
    const hidden = [...(toolNames ?? [])].filter(isHidden);
    return new Set([...getExcludeTools(metadata, toolNames), ...hidden]);
  });

  const client = config.getGeminiClient();
  async function refreshTools() {
    await client.setTools();
    client.updateSystemInstruction();
  }
  await refreshTools();
  return async () => {
    for (const { source } of allowRules) engine.removeRulesBySource(source);
    updateSenders.delete(engine);
    delete engine.check;
    delete config.getExcludeTools;
    await refreshTools();
  };
}

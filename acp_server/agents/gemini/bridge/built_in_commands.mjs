// The commands of Gemini's terminal UI that its ACP server lacks. Each returns Markdown, if anything.
import { INVALID_PARAMS, RpcError } from "./connection.mjs";
import { listJobs, stopJob } from "./shell.mjs";
import { gemini } from "./symbols.mjs";

/** @typedef {import("./turn.mjs").Turn} Turn */
/**
 * @typedef {object} BuiltInCommand
 * @property {string} name
 * @property {string} description
 * @property {string} [hint] Describes the arguments. A command without it takes none.
 * @property {(turn: Turn, args: string) => string | undefined | Promise<string | undefined>} run
 */

/** @type {BuiltInCommand[]} */
export const BUILT_IN_COMMANDS = [
  { name: "agents", description: "List the subagents", run: describeAgents },
  { name: "clear", description: "Clear the model's context", run: clearContext },
  { name: "compress", description: "Replace the context with a summary", run: compressContext },
  { name: "hooks", description: "List the hooks", run: describeHooks },
  { name: "jobs", description: "List or stop background jobs", hint: "stop PID", run: manageJobs },
  { name: "mcp", description: "List the MCP servers", run: describeMcpServers },
  { name: "skills", description: "List the skills", run: describeSkills },
  { name: "stats", description: "Show the session's token usage", run: describeUsage },
  { name: "tools", description: "List the model's tools", run: describeTools },
];

/** Returns `text` as an inline code span on one line. @param {string} text */
export function formatCode(text) {
  const longestRun = Math.max(0, ...(text.match(/`+/g) ?? []).map((run) => run.length));
  const fence = "`".repeat(longestRun + 1);
  const padding = longestRun ? " " : "";
  return `${fence}${padding}${text.replace(/\s+/g, " ")}${padding}${fence}`;
}

/** @type {(rows: string[], emptyText: string) => string} */
export const formatList = (rows, emptyText) =>
  rows.map((row) => `- ${row.replace(/\s+/g, " ").trim()}`).join("\n") || emptyText;

/** @param {any} config */
export function listMcpServers(config) {
  const manager = config.getMcpClientManager();
  /** @param {{name: string}[]} items */
  const listNames = (items) => items.map(({ name }) => name);
  return Object.keys(manager?.getMcpServers() ?? {}).map((name) => ({
    name,
    status: manager.getClient(name)?.getStatus() ?? "disconnected",
    tools: listNames(config.getToolRegistry().getToolsByServer(name)),
    prompts: listNames(config.getPromptRegistry().getPromptsByServer(name)),
  }));
}

/** @param {Turn} turn */
function describeMcpServers({ session }) {
  const rows = listMcpServers(session.config).map(({ name, status, tools, prompts }) => {
    const lists = Object.entries({ tools, prompts })
      .filter(([, names]) => names.length)
      .map(([label, names]) => `; ${label}: ${names.map(formatCode).join(", ")}`);
    return `${formatCode(name)}: ${status}${lists.join("")}`;
  });
  return formatList(rows, "No MCP server is configured.");
}

/** @param {Turn} turn */
function describeAgents({ session }) {
  /** @type {any[]} */
  const agents = session.config.getAgentRegistry().getAllDefinitions();
  const rows = agents.map(({ name, description }) => `${formatCode(name)}: ${description}`);
  return formatList(rows, "No subagent is enabled.");
}

/** @param {Turn} turn */
function describeHooks({ session }) {
  /** @type {any[]} */
  const hooks = session.config.getHookSystem()?.getAllHooks() ?? [];
  const rows = hooks.map(
    ({ eventName, config, enabled }) =>
      `${eventName}: ${formatCode(config.name ?? config.command)}${enabled ? "" : " (disabled)"}`,
  );
  return formatList(rows, "No hook is configured.");
}

/** @param {Turn} turn */
function describeSkills({ session }) {
  /** @type {any[]} */
  const skills = session.config.getSkillManager().getDisplayableSkills();
  const rows = skills.map(({ name, description }) => `${formatCode(name)}: ${description}`);
  return formatList(rows, "No skill is installed.");
}

/** @param {Turn} turn */
function describeTools({ session }) {
  /** @type {any[]} */
  const tools = session.config.getToolRegistry().getAllTools();
  const rows = tools.map(({ name, displayName }) => `${formatCode(name)}: ${displayName}`);
  return formatList(rows, "No tool is enabled.");
}

/** @param {Turn} turn */
function describeUsage({ session, options }) {
  const { config } = session;
  const { inputTokens = 0, outputTokens = 0, totalTokens = 0 } = options.sessionUsage ?? {};
  const used = config.getGeminiClient().getChat().getLastPromptTokenCount();
  const rows = [
    `Session: ${formatCode(session.id)}`,
    `Model: ${formatCode(config.getModel())}`,
    `Tokens: ${totalTokens} (${inputTokens} input, ${outputTokens} output)`,
    `Context: ${used} of ${gemini.tokenLimit(config.getModel())} tokens`,
  ];
  return formatList(rows, "");
}

/** @type {(turn: Turn, args: string) => string} */
function manageJobs({ session }, args) {
  if (!args) {
    const rows = listJobs(session).map(({ pid, command }) => `${pid}: ${formatCode(command)}`);
    return formatList(rows, "No background job is running.");
  }
  const [, pid] = /^stop\s+(\d+)$/.exec(args) ?? [];
  if (!pid) throw new RpcError(INVALID_PARAMS, "Usage: /jobs, or /jobs stop PID.");
  stopJob(session, Number(pid));
  return `Stopped job ${pid}.`;
}

/** @param {Turn} turn */
async function compressContext({ session, promptId, signal }) {
  const result = await session.config.getGeminiClient().tryCompressChat(promptId, true, signal);
  const isUnchanged = result.compressionStatus === gemini.CompressionStatus.NOOP;
  return isUnchanged ? "There is nothing to compress yet." : undefined;
}

/** @param {Turn} turn */
async function clearContext(turn) {
  await turn.session.clearContext();
  turn.outcome.isContextCleared = true;
  return "The model's context is cleared. The transcript is kept.";
}

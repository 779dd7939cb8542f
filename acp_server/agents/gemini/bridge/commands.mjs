// Slash commands: the built-in ones, skills, MCP prompts, and the custom ones from TOML files.
import { randomUUID } from "node:crypto";

import { BUILT_IN_COMMANDS, formatCode, formatList } from "./built_in_commands.mjs";
import { INVALID_PARAMS, RpcError } from "./connection.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/** @typedef {import("./session.mjs").Session} Session */
/** @typedef {import("./turn.mjs").Turn} Turn */

const COMMAND_LINE = /^\s*\/([\w.:-]+)(?:\s+([^]*))?$/;
/** The daemon serves and advertises these. */
const DAEMON_COMMANDS = [
  { name: "diff", usage: "/diff", description: "Show the session's file changes" },
  { name: "rewind", usage: "/rewind [N]", description: "Undo the last N turns and their changes" },
].map((command) => ({ ...command, isDaemonCommand: true }));

export function installCommandHooks() {
  // Gemini scans included text for `!{...}` and `{{args}}`, but passes any other part through.
  wrapFunction(gemini, "readPathFromWorkspace", async (readPath, ...args) => {
    const parts = await readPath(...args);
    return parts.map((/** @type {any} */ part) => ({
      included: typeof part === "string" ? { text: part } : part,
    }));
  });
  wrapFunction(gemini.import_toml.default, "parse", (parse, text) =>
    parse(text.replace(/^\uFEFF/, "")),
  );
}

/**
 * Returns all commands, and the files that Gemini skipped. Gemini prefixes a name that is taken.
 * @param {Session} session
 */
async function loadCommands({ config }) {
  const fileLoader = new gemini.FileCommandLoader(config);
  /** @type {string[]} */
  const invalidFiles = [];
  wrapFunction(fileLoader, "parseAndAdaptFile", async (parseFile, file, ...args) => {
    const command = await parseFile(file, ...args);
    if (!command) invalidFiles.push(file);
    return command;
  });
  const loaders = [
    { loadCommands: async () => [...listBuiltInCommands(), ...listSkillCommands(config)] },
    new gemini.McpPromptLoader(config),
    fileLoader,
  ];
  const service = await gemini.CommandService.create(loaders, new AbortController().signal);
  return { commands: /** @type {any[]} */ (service.getCommands()), invalidFiles };
}

function listBuiltInCommands() {
  /** @type {{name: string, description: string}[]} */
  const acpCommands = new gemini.CommandHandler().getAvailableCommands();
  return [
    ...acpCommands
      .filter(({ name }) => !/^(help|restore)\b/.test(name))
      .map((command) => ({ ...command, isGeminiCommand: true })),
    ...BUILT_IN_COMMANDS,
    ...DAEMON_COMMANDS,
    { name: "help", description: "List the commands", run: describeCommands },
  ].map((command) => ({ ...command, kind: "built-in" }));
}

/** Gemini's own loader for these is part of its terminal UI. @param {any} config */
function listSkillCommands(config) {
  const manager = config.getSkillManager();
  /** @type {any[]} */
  const skills =
    config.isSkillsSupportEnabled() && manager.isAdminEnabled()
      ? manager.getDisplayableSkills()
      : [];
  return skills.map(({ name, description, extensionName }) => ({
    kind: "skill",
    name: name.trim().replace(/\s+/g, "-"),
    skillName: name,
    description,
    extensionName,
  }));
}

/** @param {Turn} turn */
async function describeCommands({ session }) {
  const { commands } = await loadCommands(session);
  const rows = commands
    .toSorted((left, right) => left.name.localeCompare(right.name))
    .map(({ name, description }) => `${formatCode(`/${name}`)}: ${description}`);
  return formatList(rows, "");
}

/** @param {Session} session */
export async function sendAvailableCommands(session) {
  const { commands } = await loadCommands(session);
  const availableCommands = commands
    .filter(({ isDaemonCommand }) => !isDaemonCommand)
    .map(({ name, description, kind, hint = kind === "built-in" ? undefined : "arguments" }) => ({
      name,
      description,
      input: hint && { hint },
    }));
  session.sendUpdate({ sessionUpdate: "available_commands_update", availableCommands });
}

/**
 * Returns the blocks for the model, which are `blocks` unless they start with a known command.
 * Returns nothing if the command needs no model.
 * @type {(turn: Turn, blocks: any[]) => Promise<any[] | undefined>}
 */
export async function runCommand(turn, blocks) {
  const typedText = blocks
    .map((block) => block.text ?? "")
    .join("")
    .trim();
  const [, name, args = ""] = (blocks[0].type === "text" && COMMAND_LINE.exec(typedText)) || [];
  if (!name) return blocks;
  const { commands, invalidFiles } = await loadCommands(turn.session);
  const command = commands.find((command) => command.name === name);
  const invocation = { raw: typedText, name, args };
  if (command?.kind === "built-in") {
    await runBuiltInCommand(turn, command, invocation);
    return undefined;
  }
  if (command) {
    let parts;
    if (command.kind === "skill") parts = await activateSkill(turn, command.skillName, args);
    else if (command.kind === "mcp-prompt") parts = await getMcpPrompt(command, args);
    else parts = await expandTemplate(turn, command, invocation);
    return [
      ...parts.map((part) => ({ type: "part", part: part.included ?? part })),
      ...blocks.filter(({ type }) => type !== "text"),
    ];
  }
  if (name === "restore") {
    throw new RpcError(INVALID_PARAMS, "/restore is not available. Use /rewind to undo a turn.");
  }
  const invalidFile = invalidFiles.find((file) =>
    file.replace(/[\\/]/g, ":").endsWith(`:${name}.toml`),
  );
  if (!invalidFile) return blocks;
  throw new RpcError(
    INVALID_PARAMS,
    `/${name} cannot be used: ${invalidFile} is not valid TOML with a \`prompt\` string.`,
  );
}

/** @type {(turn: Turn, command: any, invocation: {raw: string, name: string, args: string}) => Promise<void>} */
async function runBuiltInCommand(turn, command, { raw, name, args }) {
  const { session } = turn;
  /** @param {string | undefined} text */
  const sendMessage = async (text) =>
    text &&
    session.sendUpdate({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
  if (command.isGeminiCommand) {
    const context = { agentContext: session.config, settings: session.host.settings, sendMessage };
    await new gemini.CommandHandler().handleCommand(raw, context);
  } else if (command.isDaemonCommand) {
    throw new RpcError(INVALID_PARAMS, `Usage: ${command.usage}, with no attachment.`);
  } else if (args && !command.hint && args !== "list") {
    throw new RpcError(INVALID_PARAMS, `/${name} takes no arguments.`);
  } else await sendMessage(await command.run(turn, args));
}

/** Returns the skill's instructions, and the task. @type {(turn: Turn, name: string, task: string) => Promise<any[]>} */
async function activateSkill(turn, name, task) {
  const request = {
    callId: `skill-${randomUUID()}`,
    name: "activate_skill",
    args: { name },
    isClientInitiated: true,
    prompt_id: turn.promptId,
  };
  const [{ status, response }] = await turn.toolCalls.schedule([request]);
  if (status === "cancelled") turn.cancel();
  turn.signal.throwIfAborted();
  if (response.error) throw new RpcError(INVALID_PARAMS, response.error.message);
  const instructions = response.responseParts[0].functionResponse.response.output;
  return [{ text: `${instructions}\n\n` }, { text: task || `Follow the skill ${name}.` }];
}

/** @type {(command: any, args: string) => Promise<any[]>} */
async function getMcpPrompt(command, args) {
  const { type, content } = await command.action({}, args);
  if (type !== "submit_prompt") throw new RpcError(INVALID_PARAMS, `/${command.name}: ${content}`);
  return [{ text: JSON.parse(content) }];
}

/** @type {(turn: Turn, command: any, invocation: {raw: string, name: string, args: string}) => Promise<any[]>} */
async function expandTemplate(turn, command, invocation) {
  const { config, host } = turn.session;
  // A template's shell command always needs approval, unless the policy denies it outright.
  const policyEngine = {
    check: async (/** @type {any[]} */ ...args) => {
      const result = await config.getPolicyEngine().check(...args);
      return result.decision === "deny" ? result : { decision: "ask_user" };
    },
  };
  const approvedCommands = new Set();
  /** @type {Set<string>} */
  const warnings = new Set();
  const context = {
    invocation,
    services: {
      agentContext: {
        config: Object.assign(Object.create(config), { getPolicyEngine: () => policyEngine }),
      },
      settings: host.settings,
    },
    session: { sessionShellAllowlist: approvedCommands },
    ui: { addItem: (/** @type {{text: string}} */ { text }) => warnings.add(text) },
  };
  for (;;) {
    const result = await command
      .action(context, invocation.args)
      .catch((/** @type {Error} */ error) => {
        throw new RpcError(INVALID_PARAMS, error.message);
      });
    turn.signal.throwIfAborted();
    if (result.type === "submit_prompt") {
      for (const text of warnings)
        turn.session.sendNotice("warning", "A file was not included.", text);
      return result.content;
    }
    for (const shellCommand of result.commandsToConfirm) {
      const toolCall = {
        name: "run_shell_command",
        title: shellCommand,
        kind: "execute",
        rawInput: { command: shellCommand },
      };
      if (!(await turn.toolCalls.confirmAction(toolCall))) turn.cancel();
      turn.signal.throwIfAborted();
      approvedCommands.add(shellCommand);
    }
  }
}

// Applies the bridge's changes to Gemini, after its modules are evaluated and before `main` runs.
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

import { serveAcp } from "./agent.mjs";
import { installAuth } from "./auth.mjs";
import { installCaches } from "./caches.mjs";
import { installChatFileHook } from "./chat_file.mjs";
import { installCommandHooks } from "./commands.mjs";
import { installCompactionHooks } from "./compaction.mjs";
import { currentSession } from "./context.mjs";
import { installFileHook } from "./files.mjs";
import { installHeadless } from "./headless.mjs";
import { installHttpHooks } from "./http.mjs";
import { installIsolation } from "./isolation.mjs";
import { installLoopDetector } from "./loop_detector.mjs";
import { installMcpCallHook } from "./memory_state.mjs";
import { installModelRequestHooks } from "./model_requests.mjs";
import { installEventRouting, installMcpHooks } from "./session.mjs";
import { installShellHook } from "./shell.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";
import { installRejectionHook } from "./tool_calls.mjs";
import { installTrust } from "./trust.mjs";

/**
 * What the daemon passes in the query of the bridge's URL.
 * @typedef {object} LaunchOptions
 * @property {string} [compileCache] The directory of Node's compile cache.
 * @property {string} [spareNode] Marks a spare process. It is the program that the daemon ran.
 * @property {string} [authMethod] Overrides the sign-in method in Gemini's settings.
 * @property {string[]} [additionalDirectories]
 * @property {string[]} [trustedDirectories] Trusted by the user for this process's sessions.
 * @property {string[]} [disabledHooks] Hooks that must not run in a brokered session.
 * @property {import("./restrictions.mjs").Restrictions} [restrictions] For `gemini -p`.
 */

/** @type {(options: LaunchOptions, bridgeUrl: string) => void} */
export function installBridge(options, bridgeUrl) {
  removeLaunchVariables();
  const inheritedEnv = { ...process.env };
  installAuth(options.authMethod);
  installTrust(options);
  hideAddedVariables(inheritedEnv);
  installShellHook();
  installLoopDetector();

  wrapFunction(gemini, "loadCliConfig", (loadCliConfig, settings, sessionId, argv, loadOptions) => {
    const disabled = [...(settings.hooksConfig.disabled ?? []), ...(options.disabledHooks ?? [])];
    const directories = [
      ...(argv.includeDirectories ?? []),
      ...(options.additionalDirectories ?? []),
    ];
    return loadCliConfig(
      { ...settings, hooksConfig: { ...settings.hooksConfig, disabled } },
      sessionId,
      { ...argv, includeDirectories: directories },
      loadOptions,
    );
  });
  wrapFunction(gemini, "start_sandbox", (startSandbox, sandbox, nodeFlags, ...args) => {
    const flags = [...nodeFlags, `--import=${getReadableUrl(sandbox.command, bridgeUrl)}`];
    return startSandbox(sandbox, prepareSandbox(sandbox.command, flags), ...args);
  });

  if (options.restrictions) installHeadless(options.restrictions);
  else installAcpServer();
}

function installAcpServer() {
  gemini.runAcpClient = serveAcp;
  // Before it enters a sandbox, Gemini would consume the first ACP messages as a prompt.
  gemini.readStdin = async () => "";
  installHttpHooks((networkError) => {
    const turn = currentSession.getStore()?.turn;
    if (turn) turn.networkError = networkError;
  });
  installIsolation();
  installCaches();
  installEventRouting();
  installMcpHooks();
  installMcpCallHook();
  installChatFileHook();
  installFileHook();
  installCommandHooks();
  installCompactionHooks();
  installModelRequestHooks();
  installRejectionHook();
}

/** Keeps tools, hooks and MCP servers from inheriting the bridge. */
function removeLaunchVariables() {
  const { env } = process;
  // The empty quotes are those of `prepareSandbox`.
  const bridgeFlags = /--import=\S*\/register\.mjs\?\S*|^"" | ""$/g;
  env.NODE_OPTIONS = env.NODE_OPTIONS?.replace(bridgeFlags, "").trim() ?? "";
  if (!env.NODE_OPTIONS) delete env.NODE_OPTIONS;
  delete env.GEMINI_CLI_NO_RELAUNCH;
}

/**
 * Keeps the variables that the bridge has set for Gemini out of the environment of its children.
 * @param {NodeJS.ProcessEnv} inheritedEnv
 */
function hideAddedVariables(inheritedEnv) {
  const addedNames = Object.keys(process.env).filter((name) => !(name in inheritedEnv));
  wrapFunction(gemini, "sanitizeEnvironment", (sanitize, ...args) => {
    const env = { ...sanitize(...args) };
    for (const name of addedNames) delete env[name];
    return env;
  });
}

/**
 * Seatbelt's strict profiles cannot read the home directory, so they get a temporary copy of the
 * bridge. Allowing the bridge's own directory would also make it writable.
 * @type {(sandboxCommand: string, bridgeUrl: string) => string}
 */
function getReadableUrl(sandboxCommand, bridgeUrl) {
  const isStrict = process.env.SEATBELT_PROFILE?.startsWith("strict-");
  if (sandboxCommand !== "sandbox-exec" || !isStrict) return bridgeUrl;
  const directory = fs.mkdtempSync(path.join(os.tmpdir(), "gemini-bridge-"));
  process.on("exit", () => fs.rmSync(directory, { recursive: true, force: true }));
  fs.cpSync(fileURLToPath(new URL(".", bridgeUrl)), directory, { recursive: true });
  return pathToFileURL(path.join(directory, "register.mjs")).href + new URL(bridgeUrl).search;
}

/**
 * Mounts the bridge in a container. Returns the flags from which Gemini builds NODE_OPTIONS there.
 * @type {(sandboxCommand: string, nodeFlags: string[]) => string[]}
 */
function prepareSandbox(sandboxCommand, nodeFlags) {
  if (["sandbox-exec", "lxc"].includes(sandboxCommand)) return nodeFlags;
  const { env } = process;
  const directory = fileURLToPath(new URL(".", import.meta.url));
  env.SANDBOX_MOUNTS = [env.SANDBOX_MOUNTS, directory].filter(Boolean).join(",");
  // Gemini puts the whole value in quotes, which would make it a single option. These close them.
  env.NODE_OPTIONS = `" ${env.NODE_OPTIONS ?? ""}`;
  return [...nodeFlags, '"'];
}

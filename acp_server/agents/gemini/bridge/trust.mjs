// Folder trust as Gemini decides it, extended to additional directories.
import fs from "node:fs";
import path from "node:path";

import { gemini, wrapFunction } from "./symbols.mjs";

const TRUST_VARIABLE = "GEMINI_CLI_TRUST_WORKSPACE";
/** @type {string[]} */
let additionalDirectories = [];
/** @type {string[]} */
let trustedDirectories = [];
/** The variable is set for the workspace alone, and says nothing about other directories. */
let isVariableSetByBridge = false;

/** @param {string} directory */
const resolveLinks = (directory) =>
  fs.existsSync(directory) ? fs.realpathSync(directory) : directory;

/** Also restores the letter case, which macOS and Windows ignore. @param {string} directory */
const canonicalizePath = (directory) =>
  fs.existsSync(directory) ? fs.realpathSync.native(directory) : directory;

/** @param {import("./install.mjs").LaunchOptions} options */
export function installTrust(options) {
  additionalDirectories = options.additionalDirectories ?? [];
  trustedDirectories = (options.trustedDirectories ?? []).map(canonicalizePath);
  if (
    trustedDirectories.includes(canonicalizePath(process.cwd())) &&
    !process.env[TRUST_VARIABLE]
  ) {
    process.env[TRUST_VARIABLE] = "true";
    isVariableSetByBridge = true;
  }

  // Gemini loads context files from every directory of a trusted workspace.
  const { prototype } = gemini.MemoryContextManager;
  wrapFunction(prototype, "discoverMemoryPaths", async function (discoverMemoryPaths) {
    const paths = await discoverMemoryPaths();
    if (!additionalDirectories.length || !paths.project.length) return paths;
    const directories = this.config.getWorkspaceContext().getDirectories();
    const project = await findContextFiles(this.config, omitUntrusted(this.config, directories));
    return { ...paths, project };
  });
  wrapFunction(prototype, "discoverContext", function (discoverContext, accessedPath, roots) {
    return discoverContext(accessedPath, omitUntrusted(this.config, roots));
  });
}

/** @type {(config: any, directories: string[]) => Promise<string[]>} */
const findContextFiles = (config, directories) =>
  gemini.getEnvironmentMemoryPaths(directories, config.getMemoryBoundaryMarkers());

/** @type {(config: any, directories: string[]) => string[]} */
function omitUntrusted(config, directories) {
  const untrusted = additionalDirectories.filter((directory) => !getTrust(config, directory));
  return directories.filter((directory) => !untrusted.map(resolveLinks).includes(directory));
}

/**
 * Returns the trust of an additional directory, or undefined if the user has not decided.
 * @type {(config: any, directory: string) => boolean | undefined}
 */
function getTrust(config, directory) {
  if (trustedDirectories.includes(canonicalizePath(directory))) return true;
  if (isVariableSetByBridge) return gemini.loadTrustedFolders().isPathTrusted(directory);
  const settings = { security: { folderTrust: { enabled: config.getFolderTrust() } } };
  return gemini.isWorkspaceTrusted(settings, directory).isTrusted;
}

/**
 * Returns each untrusted directory of the session, the workspace first, with what is therefore off.
 * @type {(config: any, settings: any, argv: any) => Promise<object[]>}
 */
export async function describeUntrustedDirectories(config, settings, argv) {
  const workspace = config.getTargetDir();
  const workspaceTrust = gemini.isWorkspaceTrusted(settings.merged, workspace).isTrusted;
  const untrusted = [];
  if (!workspaceTrust) {
    const found = await gemini.FolderTrustDiscoveryService.discover(workspace);
    const disabledFeatures = (await findContextFiles(config, [workspace])).map((file) =>
      path.basename(file),
    );
    if (!config.storage.isWorkspaceHomeDir()) {
      const kinds = ["settings", "commands", "skills", "agents", "hooks"];
      disabledFeatures.push(
        ...kinds.filter((kind) => found[kind].length).map((kind) => `its ${kind}`),
      );
      if (fs.existsSync(path.join(workspace, ".gemini", ".env")))
        disabledFeatures.push(".gemini/.env");
    }
    const serverNames = Object.keys(config.getMcpServers() ?? {});
    if (serverNames.length) disabledFeatures.push(`MCP servers (${serverNames.join(", ")})`);
    const requestedMode = argv.approvalMode ?? settings.merged.general?.defaultApprovalMode;
    if (argv.yolo || ["auto_edit", "yolo"].includes(requestedMode)) {
      disabledFeatures.push("auto-approve modes");
    }
    const isDecided = workspaceTrust === false;
    untrusted.push({
      path: workspace,
      isDecided,
      disabledFeatures: [...new Set(disabledFeatures)],
    });
  }
  for (const directory of additionalDirectories) {
    const trust = getTrust(config, directory);
    if (trust) continue;
    const loaded = config.getMemoryContextManager().getLoadedPaths();
    const files = (await findContextFiles(config, [directory])).filter((file) => !loaded.has(file));
    untrusted.push({ path: directory, isDecided: trust === false, disabledFeatures: files });
  }
  return untrusted;
}

/**
 * Writes a rule to Gemini's trustedFolders.json, to which a sandbox has no access.
 * @param {{path: string, isTrusted: boolean}} params
 */
export async function saveTrustRule(params) {
  if (process.env.SANDBOX) return { isSaved: false };
  const level = params.isTrusted ? "TRUST_FOLDER" : "DO_NOT_TRUST";
  await gemini.loadTrustedFolders().setValue(resolveLinks(params.path), level);
  return { isSaved: true };
}

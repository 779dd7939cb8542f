// Chooses a session's directories from the workspace folders.
import type * as acp from "@agentclientprotocol/sdk";
import * as path from "node:path";
import * as vscode from "vscode";

export function getRoots(): string[] {
  return (vscode.workspace.workspaceFolders ?? []).map((root) => root.uri.fsPath);
}

/** Returns the root that contains the active editor's file. */
export function getActiveRoot(): string | undefined {
  const uri = vscode.window.activeTextEditor?.document.uri;
  return uri && vscode.workspace.getWorkspaceFolder(uri)?.uri.fsPath;
}

/** Returns the name of `cwd`, or undefined if it is the workspace's only root. */
export function getRootName(cwd: string | undefined): string | undefined {
  return cwd && getRoots().some((root) => root !== cwd) ? path.basename(cwd) : undefined;
}

/** Returns the parameters of a session in `cwd`. If `cwd` is a root, it can access the others. */
export function createSessionParams(cwd: string): acp.NewSessionRequest {
  const roots = getRoots();
  const additionalDirectories = roots.includes(cwd) ? roots.filter((root) => root !== cwd) : [];
  return { cwd, mcpServers: [], additionalDirectories };
}

// Creates, reviews, applies and removes a chat's worktree, by running `gemini-broker worktree`.
import * as vscode from "vscode";
import { formatCount } from "../shared/content";
import type { WorktreeAction } from "../shared/messages";
import type { BrokerClient } from "./brokerClient";
import type { Chat } from "./chat";
import type { ChatManager } from "./chatManager";
import { showDiffs } from "./diffEditor";
import { getErrorMessage } from "./errorHints";
import { getActiveRoot, getRoots } from "./workspaceRoots";
import { findWorktree, type Worktree } from "./worktrees";

const BINARY_PLACEHOLDER = "(binary content)";
const pendingChats = new WeakSet<Chat>();

export async function createWorktreeChat(
  broker: BrokerClient,
  chatManager: ChatManager,
): Promise<Chat> {
  const project = getActiveRoot() ?? getRoots()[0];
  if (!project) throw new Error("Open a folder that is in a git repository.");
  const output = await runWithProgress(broker, "Creating a worktree…", project, "create");
  return chatManager.openChat({ cwd: output.replace(/\r?\n$/, "") });
}

/** Ignores the call while an earlier action on `chat` is pending. */
export async function runWorktreeAction(
  action: WorktreeAction,
  broker: BrokerClient,
  chatManager: ChatManager,
  chat: Chat,
): Promise<void> {
  const worktree = findWorktree(chat.cwd);
  if (!worktree || pendingChats.has(chat)) return;
  pendingChats.add(chat);
  try {
    if (action === "review") await reviewWorktree(broker, worktree);
    else if (action === "apply") await applyWorktree(broker, worktree);
    else await removeWorktree(broker, worktree, chatManager, chat);
  } finally {
    pendingChats.delete(chat);
  }
}

async function reviewWorktree(broker: BrokerClient, { name, project }: Worktree): Promise<void> {
  const files = JSON.parse(
    await runWithProgress(broker, `Comparing ${name}…`, project, "diff", "--json", name),
  ) as { path: string; oldText: string | null; newText: string | null }[];
  if (!files.length)
    return void vscode.window.showInformationMessage(`${name} has no unapplied changes.`);
  const diffs = files.map(({ path, oldText, newText }) => ({
    path,
    oldText: oldText ?? (newText === null ? "" : BINARY_PLACEHOLDER),
    newText: newText ?? BINARY_PLACEHOLDER,
  }));
  await showDiffs(`Worktree ${name}`, diffs);
}

async function applyWorktree(broker: BrokerClient, { name, project }: Worktree): Promise<void> {
  const paths = JSON.parse(
    await runWithProgress(broker, `Applying ${name}…`, project, "apply", "--json", name),
  ) as string[];
  void vscode.window.showInformationMessage(
    paths.length
      ? `Applied ${name} to ${formatCount(paths.length, "file")} of the project.`
      : `${name} has no unapplied changes.`,
  );
}

async function removeWorktree(
  broker: BrokerClient,
  { name, project }: Worktree,
  chatManager: ChatManager,
  chat: Chat,
): Promise<void> {
  const confirmRemoval = (detail: string, button: string) =>
    vscode.window.showWarningMessage(
      `Remove the worktree ${name}?`,
      { modal: true, detail },
      button,
    );
  const runRemove = (...flags: string[]) =>
    runWithProgress(broker, `Removing ${name}…`, project, "remove", ...flags, name);
  const detail = "This closes the chat, and deletes the worktree's files and its branch.";
  if (!(await confirmRemoval(detail, "Remove"))) return;
  const { saved } = chat;
  await chatManager.close(chat); // The broker refuses while the session is open.
  try {
    await runRemove();
  } catch (error) {
    if (await confirmRemoval(getErrorMessage(error), "Force Removal")) await runRemove("--force");
    else chatManager.openChat(saved);
  }
}

function runWithProgress(broker: BrokerClient, title: string, cwd: string, ...args: string[]) {
  return vscode.window.withProgress({ location: vscode.ProgressLocation.Window, title }, () =>
    broker.runCommand(["worktree", ...args], cwd),
  );
}

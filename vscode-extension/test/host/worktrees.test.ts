import { createHost, pollValue, sendPrompts } from "../support/fakeBroker";
import { expect, test, vi } from "vitest";
import { createWorktreeChat, runWorktreeAction } from "../../src/host/worktreeCommands";
import { findWorktree } from "../../src/host/worktrees";
import { window } from "../support/vscode";

const NAME = "task-0a1b2c";
const CWD = `/project/.gemini/worktrees/${NAME}`;

async function openWorktreeChat() {
  const { fakeBroker, client, chatManager } = createHost();
  const runCommand = vi.spyOn(client, "runCommand").mockResolvedValueOnce(`${CWD}\n`);
  const chat = await createWorktreeChat(client, chatManager);
  await chat.open();
  runCommand.mockReset();
  return { fakeBroker, client, chatManager, chat, runCommand };
}

test.each([
  [`${CWD}/app`, { name: NAME, project: "/project" }],
  [`C:\\a\\.gemini\\worktrees\\${NAME}`, { name: NAME, project: "C:\\a" }],
  ["/project/.gemini/worktrees/feature", undefined],
  [`/project/${NAME}`, undefined],
])("findWorktree(%s)", (cwd, expected) => {
  expect(findWorktree(cwd)).toEqual(expected);
});

test("a chat stays open and in its worktree, whichever file or chat is active", async () => {
  const { fakeBroker, chatManager, chat } = await openWorktreeChat();
  window.activeTextEditor = { document: { uri: { fsPath: "/other/a.txt" } } };

  chatManager.openChat();
  sendPrompts(chat, "first");

  await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first"]);
  expect(chatManager.openChats).toContain(chat);
  expect(chat.state).toMatchObject({ cwd: CWD, worktreeName: NAME });
});

test("repeated clicks apply once", async () => {
  const { client, chatManager, chat, runCommand } = await openWorktreeChat();
  runCommand.mockResolvedValue('["a.txt"]');

  await Promise.all([1, 2].map(() => runWorktreeAction("apply", client, chatManager, chat)));

  expect(runCommand.mock.calls).toEqual([[["worktree", "apply", "--json", NAME], "/project"]]);
});

test("a refused removal is not forced without confirmation, and the chat returns", async () => {
  const { client, chatManager, chat, runCommand } = await openWorktreeChat();
  chat.draft = "My draft";
  runCommand.mockRejectedValue(new Error("It has unapplied changes."));
  window.showWarningMessage.mockResolvedValueOnce("Remove");

  await runWorktreeAction("remove", client, chatManager, chat);

  expect(runCommand.mock.calls).toEqual([[["worktree", "remove", NAME], "/project"]]);
  expect(chatManager.active).toMatchObject({ cwd: CWD, draft: "My draft" });
});

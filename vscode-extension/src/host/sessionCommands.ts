// The commands of the sessions view.
import * as vscode from "vscode";
import type { BrokerClient } from "./brokerClient";
import type { ChatManager } from "./chatManager";
import type { ChatViewProvider } from "./chatView";
import type { SessionRow } from "./sessionRows";
import type { SessionTree } from "./sessionTree";

export function createSessionCommands(
  broker: BrokerClient,
  chatManager: ChatManager,
  chatView: ChatViewProvider,
  sessionTree: SessionTree,
) {
  return {
    refreshSessions: () => sessionTree.refresh(),
    moreSessions: () => sessionTree.showMore(),
    async searchSessions() {
      const prompt = "Words in a title or message. Leave it empty to see all.";
      const query = await vscode.window.showInputBox({
        title: "Search sessions",
        prompt,
        value: sessionTree.query,
        ignoreFocusOut: true,
      });
      if (query !== undefined) sessionTree.search(query);
    },
    openSession: requireRow(async ({ sessionId, cwd, title, externalTool }) => {
      if (externalTool) {
        const terminal = await findSessionTerminal(sessionId, broker);
        if (terminal) return terminal.show();
        if (externalTool !== "gemini")
          throw new Error(`This ${externalTool} session runs outside this window.`);
      }
      await chatView.reveal(chatManager.openChat({ sessionId, cwd, title }));
    }),
    renameSession: requireRow(async ({ sessionId, title: value }) => {
      const title = await vscode.window.showInputBox({
        title: "Rename session",
        value,
        ignoreFocusOut: true,
      });
      if (!title?.trim()) return;
      await (await broker.getAgent()).request("session/set_title", { sessionId, title });
      sessionTree.setTitle(sessionId, title);
    }),
    forkSession: requireRow(async ({ sessionId, cwd, title }) => {
      await chatManager.fork(sessionId, cwd, title);
      await chatView.reveal();
    }),
    continueInTerminal: requireRow(async ({ sessionId, cwd, externalTool }) => {
      if (externalTool) {
        const terminal = await findSessionTerminal(sessionId, broker);
        if (!terminal)
          throw new Error("This session is already running in a terminal outside this window.");
        return terminal.show();
      }
      const env = { GEMINI_API_KEY: (await broker.getApiKey()) ?? process.env.GEMINI_API_KEY };
      const shell = {
        shellPath: await broker.getExecutablePath(),
        shellArgs: ["chat", "--resume", sessionId],
      };
      // VS Code persists the environment of a non-transient terminal to disk.
      vscode.window
        .createTerminal({ name: "Gemini", cwd, env, isTransient: true, ...shell })
        .show();
    }),
    exportSession: requireRow(async ({ sessionId }) => {
      const content = await broker.runCommand(["sessions", "show", sessionId]);
      await vscode.window.showTextDocument(
        await vscode.workspace.openTextDocument({ content, language: "markdown" }),
      );
    }),
    deleteSession: requireRow(async ({ sessionId, title = "New chat" }) => {
      const options = { modal: true, detail: "This cannot be undone." };
      if (!(await vscode.window.showWarningMessage(`Delete “${title}”?`, options, "Delete")))
        return;
      // Looked up first, because `_broker/session_closed` clears the chat's `sessionId`.
      const chat = chatManager.openChats.find((openChat) => openChat.sessionId === sessionId);
      await (await broker.getAgent()).request("session/delete", { sessionId });
      if (chat) await chatManager.close(chat);
      sessionTree.refresh();
    }),
    async installHook() {
      void vscode.window.showInformationMessage(await broker.runCommand(["hook", "install"]));
    },
  };
}

/** Wraps a row command. VS Code passes no row for a click during a refresh of the tree. */
function requireRow(action: (row: SessionRow) => Promise<void>) {
  return (row?: SessionRow) => {
    if (!row) throw new Error("The session list was refreshed during the click. Try again.");
    return action(row);
  };
}

async function findSessionTerminal(
  sessionId: string,
  broker: BrokerClient,
): Promise<vscode.Terminal | undefined> {
  const searches = vscode.window.terminals.map(async (terminal) => {
    const pid = String(await terminal.processId);
    await broker.runCommand(["ps", "--session", sessionId, "--pid", pid]);
    return terminal;
  });
  return Promise.any(searches).catch(() => undefined);
}

// Runs the recovery actions that an error hint offers.
import * as vscode from "vscode";
import type { RecoveryAction } from "../shared/messages";
import { promptForApiKey, signInInTerminal } from "./authentication";
import type { BrokerClient } from "./brokerClient";
import type { ChatManager } from "./chatManager";
import { refreshSearchPath } from "./searchPath";

export async function runRecoveryAction(
  name: RecoveryAction,
  broker: BrokerClient,
  chatManager: ChatManager,
  chat = chatManager.active,
): Promise<unknown> {
  const { sessionId = "", cwd = "", title } = chat;
  switch (name) {
    case "retry":
      // An installer may have added a directory to the shell's PATH.
      if (chat.status === "error" && (await refreshSearchPath())) await broker.restart();
      return chat.retry();
    case "fork":
      return chatManager.fork(sessionId, cwd, title);
    case "setApiKey":
      return promptForApiKey(broker);
    case "signIn":
      return signInInTerminal(broker);
    case "installPython":
      return vscode.env.openExternal(vscode.Uri.parse("https://www.python.org/downloads/"));
    case "installNode":
      return vscode.env.openExternal(vscode.Uri.parse("https://nodejs.org/en/download"));
    case "setPath":
      return vscode.commands.executeCommand("workbench.action.openSettings", "geminiBroker.path");
    case "openFolder":
      return vscode.commands.executeCommand("vscode.openFolder");
  }
}

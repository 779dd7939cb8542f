// The two sign-in flows: an API key, or `gemini-broker login` in a terminal.
import * as vscode from "vscode";
import type { BrokerClient } from "./brokerClient";

export async function promptForApiKey(broker: BrokerClient): Promise<void> {
  const key = await vscode.window.showInputBox({
    title: "Gemini API key",
    prompt: "The key is stored in VS Code's secret storage.",
    password: true,
    ignoreFocusOut: true,
    validateInput: (text) =>
      /^[!-~]*$/.test(text.trim())
        ? undefined
        : "An API key contains only printable ASCII characters and no spaces.",
  });
  if (key?.trim()) await broker.setApiKey(key.trim());
}

export async function signInInTerminal(broker: BrokerClient): Promise<void> {
  const shellPath = await broker.getExecutablePath();
  const terminal = vscode.window.createTerminal({
    name: "Gemini sign-in",
    shellPath,
    shellArgs: ["login"],
  });
  terminal.show();
  const subscription = vscode.window.onDidCloseTerminal((closedTerminal) => {
    if (closedTerminal !== terminal) return;
    subscription.dispose();
    // A stored API key would take precedence over the new credentials.
    if (closedTerminal.exitStatus?.code === 0) void broker.setApiKey(undefined);
  });
}

import * as vscode from "vscode";
import { getErrorMessage } from "./errorHints";

/** Runs `action` and shows any error as a notification. */
export async function runAndReportErrors(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    // Notifications render `[text](command:…)` as a link, and a path can contain that syntax.
    void vscode.window.showErrorMessage(getErrorMessage(error).replaceAll("](", "] ("));
  }
}

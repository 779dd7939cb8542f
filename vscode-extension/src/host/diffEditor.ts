// Shows a proposed or finished change in VS Code's diff editor.
import type * as acp from "@agentclientprotocol/sdk";
import { randomUUID } from "node:crypto";
import * as path from "node:path";
import * as vscode from "vscode";

const SCHEME = "gemini-broker-diff";
const textsByQuery = new Map<string, string>();

export function registerDiffProvider(): vscode.Disposable {
  return vscode.Disposable.from(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      provideTextDocumentContent: (uri) => textsByQuery.get(uri.query),
    }),
    vscode.workspace.onDidCloseTextDocument(
      ({ uri }) => uri.scheme === SCHEME && textsByQuery.delete(uri.query),
    ),
  );
}

export async function showDiff(diff: acp.Diff): Promise<void> {
  const title = `${path.basename(diff.path)} (change)`;
  await vscode.commands.executeCommand("vscode.diff", ...createSideUris(diff), title, {
    preserveFocus: true,
  });
}

/** Opens `diffs` in the multi-file diff editor. */
export async function showDiffs(title: string, diffs: acp.Diff[]): Promise<void> {
  const resources = diffs.map((diff) => [vscode.Uri.file(diff.path), ...createSideUris(diff)]);
  await vscode.commands.executeCommand("vscode.changes", title, resources);
}

/** Returns the URIs of two read-only documents, with the old and the new text. */
function createSideUris(diff: acp.Diff): vscode.Uri[] {
  return [diff.oldText ?? "", diff.newText].map((text) => {
    const query = randomUUID();
    textsByQuery.set(query, text);
    return vscode.Uri.file(diff.path).with({ scheme: SCHEME, query });
  });
}

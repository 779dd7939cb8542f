// Creates prompt attachments from files, selections and diagnostics.
import type * as acp from "@agentclientprotocol/sdk";
import * as path from "node:path";
import * as vscode from "vscode";
import type { Attachment } from "../shared/messages";
import { getUnsavedText } from "./documents";

const MAX_ATTACHED_PROBLEMS = 200;

/** Labels the file with its path relative to `directory`, or by default to the workspace. */
export function createFileAttachment(uri: vscode.Uri, directory?: string): Attachment {
  const label =
    directory && uri.scheme === "file"
      ? path.relative(directory, uri.fsPath)
      : vscode.workspace.asRelativePath(uri);
  return {
    label,
    icon: "file",
    block: { type: "resource_link", uri: uri.toString(), name: label },
  };
}

/** Attaches `range`, or the whole file if `range` is empty. */
export function createSelectionAttachment(
  document: vscode.TextDocument,
  range: vscode.Range,
): Attachment {
  if (range.isEmpty) return createFileAttachment(document.uri);
  const firstLine = range.start.line + 1;
  const lastLine = range.end.line + (range.end.character ? 1 : 0);
  const resource = {
    uri: `${document.uri.toString()}#L${firstLine}-${lastLine}`,
    text: document.getText(range),
  };
  const label = `${path.basename(document.fileName)}:${firstLine}-${lastLine}`;
  return { label, icon: "selection", block: { type: "resource", resource } };
}

export function createProblemsAttachment(
  diagnosticsByFile: [vscode.Uri, readonly vscode.Diagnostic[]][],
): Attachment {
  const lines = diagnosticsByFile.flatMap(([uri, diagnostics]) =>
    diagnostics.map(({ range, severity, message }) => {
      const location = `${vscode.workspace.asRelativePath(uri)}:${range.start.line + 1}`;
      return `${location}: ${vscode.DiagnosticSeverity[severity]}: ${message}`;
    }),
  );
  const text = lines.slice(0, MAX_ATTACHED_PROBLEMS).join("\n") || "There are no problems.";
  const block = { type: "resource" as const, resource: { uri: "problems", text } };
  return { label: `Problems (${lines.length})`, icon: "warning", block };
}

export function createPrompt(text: string, attachments: Attachment[]): acp.ContentBlock[] {
  const blocks = attachments.map((attachment) => embedUnsavedText(attachment.block));
  return text ? [{ type: "text", text }, ...blocks] : blocks;
}

/** Replaces a link to a dirty document with its text, because Gemini reads links from disk. */
function embedUnsavedText(block: acp.ContentBlock): acp.ContentBlock {
  if (block.type !== "resource_link") return block;
  const text = getUnsavedText(vscode.Uri.parse(block.uri));
  return text === undefined ? block : { type: "resource", resource: { uri: block.uri, text } };
}

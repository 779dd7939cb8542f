// The editor's commands (explain, fix, add to chat) and the quick fix provider.
import * as vscode from "vscode";
import {
  createFileAttachment,
  createProblemsAttachment,
  createPrompt,
  createSelectionAttachment,
} from "./attachments";
import type { ChatManager } from "./chatManager";
import type { ChatViewProvider } from "./chatView";

export function createEditorCommands(chatManager: ChatManager, chatView: ChatViewProvider) {
  return {
    async explain() {
      const { document, selection } = requireActiveEditor();
      await chatView.reveal();
      chatManager.active.send(
        createPrompt("Explain this code.", [createSelectionAttachment(document, selection)]),
      );
    },
    async fix(_uri?: vscode.Uri, selected?: vscode.Diagnostic[]) {
      const { document, selection } = requireActiveEditor();
      const fileDiagnostics = vscode.languages.getDiagnostics(document.uri);
      const selectionDiagnostics = fileDiagnostics.filter(
        ({ range }) =>
          range.start.line <= selection.end.line && selection.start.line <= range.end.line,
      );
      const problems = [
        Array.isArray(selected) ? selected : [],
        selectionDiagnostics,
        fileDiagnostics,
      ].find((diagnostics) => diagnostics.length);
      if (!problems) throw new Error("This file has no problems to fix.");
      await chatView.reveal();
      const attachments = [
        createProblemsAttachment([[document.uri, problems]]),
        createFileAttachment(document.uri),
      ];
      const text = `Fix ${problems.length > 1 ? "these problems" : "this problem"}.`;
      chatManager.active.send(createPrompt(text, attachments));
    },
    async addToChat(_uri?: vscode.Uri, selected?: unknown) {
      // The explorer passes the selected URIs; the editor's menu passes a non-array value.
      const files = Array.isArray(selected) ? (selected as vscode.Uri[]) : undefined;
      const added = files?.map((uri) => createFileAttachment(uri)) ?? [
        createSelectionAttachment(requireActiveEditor().document, requireActiveEditor().selection),
      ];
      chatManager.active.setAttachments([...chatManager.active.attachments, ...added]);
      await chatView.reveal();
    },
  };
}

export function registerQuickFix(): vscode.Disposable {
  const provider: vscode.CodeActionProvider = {
    provideCodeActions(document, _range, { diagnostics }) {
      if (!diagnostics.length) return [];
      const action = new vscode.CodeAction("Fix with Gemini", vscode.CodeActionKind.QuickFix);
      action.command = {
        command: "geminiBroker.fix",
        title: action.title,
        arguments: [document.uri, diagnostics],
      };
      return [action];
    },
  };
  const providedCodeActionKinds = [vscode.CodeActionKind.QuickFix];
  return vscode.languages.registerCodeActionsProvider({ scheme: "file" }, provider, {
    providedCodeActionKinds,
  });
}

function requireActiveEditor(): vscode.TextEditor {
  const editor = vscode.window.activeTextEditor;
  if (!editor) throw new Error("Open a file first.");
  return editor;
}

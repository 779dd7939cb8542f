import * as vscode from "vscode";

/** Replaces the selection of the active editor, or of the only visible one, with `text`. */
export async function insertText(text: string): Promise<void> {
  const { activeTextEditor, visibleTextEditors } = vscode.window;
  const editor =
    activeTextEditor ?? (visibleTextEditors.length === 1 ? visibleTextEditors[0] : undefined);
  if (!editor)
    throw new Error("Cannot insert the code: no editor is active. Click in a file first.");
  const { document, selection } = editor;
  if (document.getText(selection) === text) return;
  const { version } = document;
  // `edit` also resolves to true for a read-only editor, so compare the versions.
  await editor.edit((edit) => edit.replace(selection, text));
  if (document.version === version)
    throw new Error("Cannot insert the code: the active editor is read-only.");
}

import { expect, test, vi } from "vitest";
import { insertText } from "../../src/host/insertText";
import { window } from "../support/vscode";

function createEditor({ isReadOnly = false } = {}) {
  const document = { version: 1, getText: () => "" };
  const replace = vi.fn(() => (document.version += isReadOnly ? 0 : 1));
  return {
    document,
    selection: "selection",
    replace,
    edit: (apply: (edit: object) => void) => apply({ replace }),
  };
}

test("the only visible editor is used if none is active", async () => {
  const editor = createEditor();
  window.visibleTextEditors = [editor];

  await insertText("code");

  expect(editor.replace).toHaveBeenCalledExactlyOnceWith("selection", "code");
});

test("two visible editors with none active are an error", async () => {
  window.visibleTextEditors = [createEditor(), createEditor()];

  await expect(insertText("code")).rejects.toThrow("no editor is active");
});

test("a read-only editor is an error", async () => {
  window.activeTextEditor = createEditor({ isReadOnly: true });

  await expect(insertText("code")).rejects.toThrow("read-only");
});

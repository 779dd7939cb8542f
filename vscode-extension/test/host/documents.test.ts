import { beforeEach, expect, test, vi } from "vitest";
import { readTextFile, writeTextFile } from "../../src/host/documents";

const { document, applyEdit } = vi.hoisted(() => ({
  document: {
    uri: "/a.txt",
    version: 1,
    isDirty: true,
    encoding: "utf8",
    getText: vi.fn<() => string>(),
    positionAt: (offset: number) => offset,
    save: vi.fn(() => true),
  },
  applyEdit: vi.fn(() => true),
}));
vi.mock("vscode", () => ({
  Uri: { file: (path: string) => path },
  EndOfLine: { CRLF: 2 },
  Range: class {},
  WorkspaceEdit: class {
    replace = vi.fn();
  },
  workspace: {
    textDocuments: [document],
    openTextDocument: () => document,
    fs: { readFile: vi.fn() },
    decode: () => "saved",
    applyEdit,
  },
}));

const READ = { sessionId: "s1", path: "/a.txt" };
const WRITE = { ...READ, content: "saved" };
const STALE_ERROR = { data: { isStale: true } };

beforeEach(() => void document.getText.mockReturnValue("unsaved"));

test("a write that restores the saved text is applied to the buffer", async () => {
  expect(await readTextFile(READ)).toEqual({ content: "unsaved" });

  await writeTextFile(WRITE);

  expect(applyEdit).toHaveBeenCalledBefore(document.save);
});

test("a write after typing is stale until its own session reads again", async () => {
  await readTextFile(READ);
  document.getText.mockReturnValue("typed");
  await readTextFile({ ...READ, sessionId: "s2" });

  await expect(writeTextFile(WRITE)).rejects.toMatchObject(STALE_ERROR);
  expect(applyEdit).not.toHaveBeenCalled();

  await readTextFile(READ);
  await expect(writeTextFile(WRITE)).resolves.toEqual({});
});

test("a write over unsaved text that was never read is stale", async () => {
  await expect(writeTextFile({ ...WRITE, sessionId: "s3" })).rejects.toMatchObject(STALE_ERROR);
});

test("a write that races with typing is stale, and saves nothing", async () => {
  await readTextFile(READ);
  applyEdit.mockImplementation(() => {
    document.version++;
    return false;
  });

  await expect(writeTextFile(WRITE)).rejects.toMatchObject(STALE_ERROR);
  expect(document.save).not.toHaveBeenCalled();
});

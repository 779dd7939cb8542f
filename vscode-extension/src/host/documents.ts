// Serves file requests through text documents, so that edits are undoable. The broker merges.
import * as acp from "@agentclientprotocol/sdk";
import { hash } from "node:crypto";
import * as vscode from "vscode";
import { computeReplacements } from "./textEdits";

const RELOAD_TIMEOUT_MS = 2000;
/** The digest of the text that each session last read from each file, until it writes the file. */
const readDigests = new Map<string, string>();

export function getUnsavedText(uri: vscode.Uri): string | undefined {
  const document = findDocument(uri);
  return document && (document.isDirty || document.isUntitled) ? document.getText() : undefined;
}

export async function readTextFile(
  request: acp.ReadTextFileRequest,
): Promise<acp.ReadTextFileResponse> {
  const uri = vscode.Uri.file(request.path);
  const text = getUnsavedText(uri) ?? (await readSavedText(uri));
  if (text === undefined) {
    readDigests.delete(getReadKey(request));
    throw acp.RequestError.resourceNotFound(request.path);
  }
  if (!request.line && !request.limit) readDigests.set(getReadKey(request), computeDigest(text));
  const firstIndex = Math.max((request.line ?? 1) - 1, 0);
  const lines = text
    .split(/(?<=\n)/)
    .slice(firstIndex, request.limit ? firstIndex + request.limit : undefined);
  return { content: lines.join("") };
}

/** Replaces the file's text and saves it. Fails with `data.isStale` if it changed since the read. */
export async function writeTextFile(
  request: acp.WriteTextFileRequest,
): Promise<acp.WriteTextFileResponse> {
  const uri = vscode.Uri.file(request.path);
  if ((getUnsavedText(uri) ?? (await readSavedText(uri))) === undefined) {
    const edit = new vscode.WorkspaceEdit();
    edit.createFile(uri, { contents: Buffer.from(request.content) });
    if (!(await vscode.workspace.applyEdit(edit)))
      throw new Error(`${request.path} could not be created.`);
  } else {
    const document = await openSyncedDocument(uri);
    await requireEncodable(document, request.content);
    await replaceText(document, request.content, readDigests.get(getReadKey(request)));
    // Gemini's other tools read from disk.
    if (document.isDirty && !(await document.save()))
      throw new Error(`${request.path} could not be saved.`);
  }
  readDigests.delete(getReadKey(request));
  return {};
}

async function replaceText(
  document: vscode.TextDocument,
  text: string,
  readDigest: string | undefined,
): Promise<void> {
  const { uri, version } = document;
  const oldText = document.getText();
  if (readDigest ? readDigest !== computeDigest(oldText) : document.isDirty)
    throw createStaleError(uri);
  const newText = convertLineEndings(text, document.eol === vscode.EndOfLine.CRLF ? "\r\n" : "\n");
  const edit = new vscode.WorkspaceEdit();
  for (const { start, end, text } of computeReplacements(oldText, newText))
    edit.replace(uri, new vscode.Range(document.positionAt(start), document.positionAt(end)), text);
  // VS Code rejects the edit if the document has changed since `version`.
  if (oldText === newText || (await vscode.workspace.applyEdit(edit))) return;
  if (document.version !== version) throw createStaleError(uri);
  throw new Error(`${uri.fsPath} could not be edited.`);
}

/** Throws if saving `text` in the document's encoding would replace characters. */
async function requireEncodable({ uri, encoding }: vscode.TextDocument, text: string) {
  if (encoding.startsWith("utf")) return;
  const bytes = await vscode.workspace.encode(text, { encoding });
  if ((await vscode.workspace.decode(bytes, { encoding })) !== text)
    throw new Error(`${uri.fsPath} is encoded as ${encoding}, which cannot represent the text.`);
}

/** Opens `uri` and waits until a clean document has reloaded any recent change on disk. */
async function openSyncedDocument(uri: vscode.Uri): Promise<vscode.TextDocument> {
  const document = await vscode.workspace.openTextDocument(uri);
  const savedDigest = computeDigest((await readSavedText(uri)) ?? "");
  const deadline = Date.now() + RELOAD_TIMEOUT_MS;
  while (!document.isDirty && computeDigest(document.getText()) !== savedDigest) {
    if (Date.now() > deadline) throw createStaleError(uri);
    await new Promise((resolve) => setTimeout(resolve, 50));
  }
  return document;
}

async function readSavedText(uri: vscode.Uri): Promise<string | undefined> {
  try {
    const bytes = await vscode.workspace.fs.readFile(uri);
    const encoding = findDocument(uri)?.encoding;
    return await (encoding
      ? vscode.workspace.decode(bytes, { encoding })
      : vscode.workspace.decode(bytes, { uri }));
  } catch (error) {
    if (error instanceof vscode.FileSystemError && error.code === "FileNotFound") return undefined;
    throw error;
  }
}

function findDocument(uri: vscode.Uri): vscode.TextDocument | undefined {
  return vscode.workspace.textDocuments.find(
    (document) => document.uri.toString() === uri.toString(),
  );
}

function createStaleError(uri: vscode.Uri): acp.RequestError {
  const message = `${uri.fsPath} has changed since it was read.`;
  return new acp.RequestError(-32603, message, { isStale: true });
}

function getReadKey({ sessionId, path }: { sessionId: string; path: string }): string {
  return `${sessionId} ${path}`;
}

/** Ignores line endings, which VS Code normalizes when it opens a document. */
function computeDigest(text: string): string {
  return hash("sha256", convertLineEndings(text, "\n"));
}

function convertLineEndings(text: string, lineEnding: string): string {
  return text.replace(/\r\n?|\n/g, lineEnding);
}

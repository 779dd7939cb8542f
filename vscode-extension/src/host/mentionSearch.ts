// Finds the attachments that an `@` mention can refer to.
import * as vscode from "vscode";
import type { Attachment } from "../shared/messages";
import {
  createFileAttachment,
  createProblemsAttachment,
  createSelectionAttachment,
} from "./attachments";
import { findWorktree, WORKTREES_GLOB } from "./worktrees";

const MAX_SUGGESTIONS = 12;
const MAX_SEARCH_RESULTS = 300;

/** Returns the attachments that match `@query`, in a chat whose working directory is `cwd`. */
export async function findMentions(query: string, cwd?: string): Promise<Attachment[]> {
  const editor = vscode.window.activeTextEditor;
  const keywordAttachments: [string, Attachment | undefined][] = [
    [
      "selection",
      editor?.selection.isEmpty === false
        ? createSelectionAttachment(editor.document, editor.selection)
        : undefined,
    ],
    ["active file", editor && createFileAttachment(editor.document.uri)],
    ["problems", createProblemsAttachment(vscode.languages.getDiagnostics())],
  ];
  const worktreeDirectory = findWorktree(cwd) && cwd;
  const files = [...findUntitledFiles(query), ...(await findFiles(query, worktreeDirectory))];
  const candidates = [
    ...keywordAttachments.flatMap(([name, attachment]) =>
      attachment && name.startsWith(query.toLowerCase()) ? [attachment] : [],
    ),
    ...files.map((uri) => createFileAttachment(uri, worktreeDirectory)),
  ];
  return [
    ...new Map(candidates.map((attachment) => [attachment.label, attachment])).values(),
  ].slice(0, MAX_SUGGESTIONS);
}

function findUntitledFiles(query: string): vscode.Uri[] {
  return vscode.workspace.textDocuments
    .filter(
      ({ isUntitled, uri }) => isUntitled && uri.path.toLowerCase().includes(query.toLowerCase()),
    )
    .map(({ uri }) => uri);
}

/** Searches `worktreeDirectory`, or else the workspace without its worktrees. */
async function findFiles(query: string, worktreeDirectory?: string): Promise<vscode.Uri[]> {
  const toCaseInsensitiveGlob = (letter: string) =>
    /[a-z]/i.test(letter) ? `[${letter.toLowerCase()}${letter.toUpperCase()}]` : letter;
  const segments = query
    .split("/")
    .map((segment) => [...segment.replace(/[[\]{}*,]/g, "?")].map(toCaseInsensitiveGlob).join(""));
  const include = segments.map((segment) => (segment ? `**/*${segment}*` : "**/*")).join("/");
  const excluded = ["files", "search"].flatMap((section) =>
    Object.entries(vscode.workspace.getConfiguration(section).get("exclude", {})),
  );
  const globs = excluded.flatMap(([glob, isEnabled]) => (isEnabled === true ? [glob] : []));
  const matches = await vscode.workspace.findFiles(
    worktreeDirectory ? new vscode.RelativePattern(worktreeDirectory, include) : include,
    `{${(worktreeDirectory ? globs : [...globs, WORKTREES_GLOB]).join()}}`,
    MAX_SEARCH_RESULTS,
  );
  return matches.sort((a, b) => a.path.length - b.path.length);
}

// Shows a turn's or a session's changes in the multi-file diff editor, with actions as CodeLenses.
import * as vscode from "vscode";
import type { ChangedFile, ChangeTarget, Hunk, ReviewAction, ReviewState } from "../shared/changes";
import type { Chat } from "./chat";
import type { ChatManager } from "./chatManager";
import { runAndReportErrors } from "./notifications";

const SCHEME = "gemini-broker-review";
const ACTION_COMMAND = "geminiBroker.applyReviewAction";
const ACTION_TITLES = { keep: "$(check) Keep", revert: "$(discard) Revert", undo: "$(redo) Undo" };

/** The query of a review document's URI. */
interface ReviewQuery extends ChangeTarget {
  sessionId?: string;
  side: "oldText" | "newText";
}

/** Opens the diff of `target`, which is a file, a turn or the session. */
export async function showReview(chat: Chat, { turnId, path }: ChangeTarget): Promise<void> {
  await chat.requireOpen();
  const { files } = await chat.changes.fetchList({ turnId, path });
  if (!files.length) return void vscode.window.showInformationMessage("No files have changed.");
  const resources = files.map(({ path }) => {
    const uri = vscode.Uri.file(path);
    const sides = (["oldText", "newText"] as const).map((side) => {
      const query: ReviewQuery = { sessionId: chat.sessionId, turnId, path, side };
      return uri.with({ scheme: SCHEME, query: JSON.stringify(query) });
    });
    return [uri, ...sides];
  });
  const turnIndex = chat.findTurn(turnId)?.start?.index;
  const title = `${chat.state.agent.title}: ${turnIndex === undefined ? "All changes" : `Turn ${turnIndex + 1}`}`;
  await vscode.commands.executeCommand("vscode.changes", title, resources);
}

export function registerReviewEditor(chatManager: ChatManager): vscode.Disposable {
  const lensesChanged = new vscode.EventEmitter<void>();
  const contentChanged = new vscode.EventEmitter<vscode.Uri>();

  function findChat({ sessionId }: ReviewQuery): Chat | undefined {
    return chatManager.openChats.find((chat) => chat.sessionId === sessionId);
  }

  /** Returns undefined if the chat was closed or the turn was rewound. */
  async function fetchFile(query: ReviewQuery): Promise<ChangedFile | undefined> {
    const { turnId, path } = query;
    const chat = findChat(query);
    if (!(await chat?.open()) || (turnId && !chat?.findTurn(turnId))) return undefined;
    return (await chat?.changes.fetchList({ turnId, path }))?.files[0];
  }

  async function provideTextDocumentContent(uri: vscode.Uri): Promise<string> {
    const query = parseQuery(uri);
    const file = await fetchFile(query);
    if (!file) return "These changes are no longer in an open chat.";
    if (file.isBinary) return query.side === "newText" ? `Binary file ${file.status}.` : "";
    return file[query.side] ?? "";
  }

  async function provideCodeLenses({ uri }: vscode.TextDocument): Promise<vscode.CodeLens[]> {
    const query = parseQuery(uri);
    const file = query.side === "newText" && (await fetchFile(query));
    const changes = findChat(query)?.changes;
    if (!file || !changes) return [];
    const { turnId, path } = query;
    const hunkLenses = (file.hunks.length > 1 ? file.hunks : []).flatMap((hunk) => {
      const review = changes.getReview({ turnId, path, hunkId: hunk.id }, hunk.isReverted);
      return createLenses({ ...query, hunkId: hunk.id }, review, getFirstChangedLine(hunk));
    });
    // The editor collapses unchanged lines, so the file's lenses are on its first hunk.
    const line = file.hunks[0] ? getFirstChangedLine(file.hunks[0]) : 0;
    return [...hunkLenses, ...createLenses(query, changes.getFileReview(turnId, file), line)];
  }

  return vscode.Disposable.from(
    vscode.workspace.registerTextDocumentContentProvider(SCHEME, {
      onDidChange: contentChanged.event,
      provideTextDocumentContent,
    }),
    vscode.languages.registerCodeLensProvider(
      { scheme: SCHEME },
      { onDidChangeCodeLenses: lensesChanged.event, provideCodeLenses },
    ),
    vscode.commands.registerCommand(ACTION_COMMAND, (action: ReviewAction, query: ReviewQuery) => {
      const { turnId, path, hunkId } = query;
      return runAndReportErrors(() =>
        findChat(query)?.changes.applyAction(action, { turnId, path, hunkId }),
      );
    }),
    chatManager.changed.event(({ change }) => {
      const isTurnEvent = typeof change !== "string" && change.sessionUpdate === "_broker/turn";
      if (change !== "review" && !isTurnEvent) return;
      lensesChanged.fire();
      // A turn's texts are constant; the session's change with each turn.
      for (const { uri } of vscode.workspace.textDocuments)
        if (uri.scheme === SCHEME && !parseQuery(uri).turnId) contentChanged.fire(uri);
    }),
  );
}

function createLenses(query: ReviewQuery, review: ReviewState, line: number): vscode.CodeLens[] {
  const scope = query.hunkId ? "Hunk" : "File";
  const commands: vscode.Command[] = review.actions.map((action) => ({
    title: action === "undo" ? ACTION_TITLES.undo : `${ACTION_TITLES[action]} ${scope}`,
    command: ACTION_COMMAND,
    arguments: [action, query],
  }));
  if (review.decision) commands.unshift({ title: `${scope} ${review.decision}`, command: "" });
  return commands.map(
    (command) => new vscode.CodeLens(new vscode.Range(line, 0, line, 0), command),
  );
}

/** Returns the zero-based line of the hunk's first change in the new text. */
function getFirstChangedLine({ newStart, lines }: Hunk): number {
  return Math.max(newStart - 1 + lines.findIndex((line) => !line.startsWith(" ")), 0);
}

function parseQuery(uri: vscode.Uri): ReviewQuery {
  return JSON.parse(uri.query) as ReviewQuery;
}

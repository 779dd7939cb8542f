// The tree of live and stored sessions. VS Code drops a click on a row that it is refreshing,
// so rows are fetched first, and only changed rows are refreshed.
import { isDeepStrictEqual } from "node:util";
import * as vscode from "vscode";
import type { BrokerClient } from "./brokerClient";
import { getErrorMessage } from "./errorHints";
import { createStoredRow, createLiveRow, createMessageRow } from "./sessionRows";

class SessionGroup extends vscode.TreeItem {
  constructor(
    label: string,
    public rows: vscode.TreeItem[],
  ) {
    super(label, vscode.TreeItemCollapsibleState.Expanded);
    this.id = label;
  }
}

export class SessionTree implements vscode.TreeDataProvider<vscode.TreeItem> {
  private readonly changed = new vscode.EventEmitter<vscode.TreeItem[]>();
  readonly onDidChangeTreeData = this.changed.event;
  readonly view = vscode.window.createTreeView("geminiBroker.sessions", { treeDataProvider: this });
  query = "";
  private readonly liveGroup = new SessionGroup("Live", []);
  private readonly historyGroup = new SessionGroup("History", [createMessageRow("Loading…")]);
  /** A sidecar does not have the title that its session was given in the broker. */
  private readonly storedTitles = new Map<string, string>();
  private pageCount = 1;
  private isStale = false;
  private isFetching = false;

  constructor(private readonly broker: BrokerClient) {
    let current = broker.liveSessions;
    broker.changed.event(() => {
      if (current === broker.liveSessions) return;
      current = broker.liveSessions;
      this.updateLiveRows();
      // A request after a disconnect would reconnect and bypass the backoff.
      if (broker.hasConnection) this.refresh();
    });
    this.view.onDidChangeVisibility(() => this.refresh());
  }

  refresh(): void {
    this.isStale = true;
    if (!this.isFetching) void this.refreshUntilCurrent();
  }

  setTitle(sessionId: string, title: string): void {
    this.storedTitles.set(sessionId, title);
    this.updateLiveRows();
    this.refresh();
  }

  search(query: string): void {
    this.query = query.trim();
    this.pageCount = 1;
    this.view.description = this.query && `matching “${this.query}”`;
    this.refresh();
  }

  showMore(): void {
    this.pageCount++;
    this.refresh();
  }

  getTreeItem(item: vscode.TreeItem): vscode.TreeItem {
    const command = { command: "geminiBroker.openSession", title: "Open", arguments: [item] };
    return "sessionId" in item ? { ...item, command } : item;
  }

  getChildren(group?: SessionGroup): vscode.TreeItem[] {
    if (!group) return [this.liveGroup, this.historyGroup];
    return group.rows.length ? group.rows : [createMessageRow("None")];
  }

  private updateLiveRows(): void {
    const rows = this.broker.liveSessions.map((session) => {
      const storedTitle = session.broker_pid
        ? undefined
        : this.storedTitles.get(session.session_id);
      return createLiveRow({ ...session, title: storedTitle ?? session.title });
    });
    this.setRows(this.liveGroup, rows);
  }

  private setRows(group: SessionGroup, rows: vscode.TreeItem[]): void {
    const current = group.rows;
    if (
      rows.length === current.length &&
      rows.every((row, index) => row.id === current[index]!.id)
    ) {
      // VS Code identifies a row by object identity, so update it in place.
      const changedRows = current.filter((row, index) => !isDeepStrictEqual(row, rows[index]));
      current.forEach((row, index) => Object.assign(row, rows[index]));
      this.changed.fire(changedRows);
    } else {
      group.rows = rows;
      this.changed.fire([group]);
    }
  }

  private async refreshUntilCurrent(): Promise<void> {
    this.isFetching = true;
    try {
      while (this.isStale && this.view.visible) {
        this.isStale = false;
        this.setRows(this.historyGroup, await this.fetchHistory());
        this.updateLiveRows();
      }
    } catch (error) {
      this.setRows(this.historyGroup, [createMessageRow(getErrorMessage(error))]);
    }
    this.isFetching = false;
  }

  private async fetchHistory(): Promise<vscode.TreeItem[]> {
    const agent = await this.broker.getAgent();
    const { query, pageCount } = this;
    const rows: vscode.TreeItem[] = [];
    let cursor: string | null | undefined;
    for (let page = 0; page < pageCount && (cursor || !page); page++) {
      const response = await agent.request("session/list", {
        cursor,
        _meta: { broker: { query } },
      });
      rows.push(...response.sessions.filter((session) => session.title).map(createStoredRow));
      for (const { sessionId, title } of response.sessions)
        if (title) this.storedTitles.set(sessionId, title);
      cursor = response.nextCursor;
    }
    const command = { command: "geminiBroker.moreSessions", title: "Show more" };
    return cursor ? [...rows, { id: "more", label: "Show more…", command }] : rows;
  }
}

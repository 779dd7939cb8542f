// A stub of the parts of the `vscode` module that the unit tests reach.
import { dirname } from "node:path";
import { beforeEach, vi } from "vitest";

export class EventEmitter<T> {
  private readonly listeners = new Set<(value: T) => void>();
  readonly event = (listener: (value: T) => void) => {
    this.listeners.add(listener);
    return { dispose: () => this.listeners.delete(listener) };
  };

  fire(value: T): void {
    for (const listener of this.listeners) listener(value);
  }
}

export class ThemeIcon {
  constructor(readonly id: string) {}
}

export const window = {
  showErrorMessage: vi.fn(),
  showInformationMessage: vi.fn(),
  showWarningMessage: vi.fn(),
  showQuickPick: vi.fn(),
  withProgress: (_options: object, task: () => unknown) => task(),
  createStatusBarItem: vi.fn(),
  activeTextEditor: undefined as object | undefined,
  visibleTextEditors: [] as object[],
};

export const workspace = {
  workspaceFolders: [{ uri: { fsPath: "/project" } }, { uri: { fsPath: "/other" } }],
  getWorkspaceFolder: (uri: { fsPath: string }) => ({ uri: { fsPath: dirname(uri.fsPath) } }),
  asRelativePath: (path: string) => path.replace("/project/", ""),
  getConfiguration: () => ({ get: (_key: string, defaultValue: unknown) => defaultValue }),
};

export class ThemeColor {
  constructor(readonly id: string) {}
}

export const ProgressLocation = { Window: 10 };
export const StatusBarAlignment = { Right: 2 };
export const Disposable = { from: vi.fn() };
export const commands = { registerCommand: vi.fn<(name: string, run: () => unknown) => void>() };

beforeEach(() => {
  window.activeTextEditor = undefined;
  window.visibleTextEditors = [];
});

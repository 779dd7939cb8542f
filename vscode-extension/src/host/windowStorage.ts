// A JSON value that is stored per window. `workspaceState` is shared by the windows of one
// workspace, whereas VS Code gives each of them its own `storageUri`.
import * as fs from "node:fs";
import * as path from "node:path";

const WRITE_DELAY_MS = 200;

export class WindowStorage<Value> {
  private readonly file?: string;
  private pending?: { value: Value; timer: NodeJS.Timeout };

  /** Stores nothing if `directory` is undefined, as in a window without a workspace. */
  constructor(
    directory: string | undefined,
    private readonly logError: (message: string) => void,
  ) {
    this.file = directory && path.join(directory, "chats.json");
  }

  /** Returns undefined if the file is missing or invalid. */
  read(): Value | undefined {
    try {
      return this.file ? (JSON.parse(fs.readFileSync(this.file, "utf8")) as Value) : undefined;
    } catch {
      return undefined;
    }
  }

  write(value: Value): void {
    const timer = this.pending?.timer ?? setTimeout(() => this.flush(), WRITE_DELAY_MS);
    this.pending = { value, timer };
  }

  dispose(): void {
    this.flush();
  }

  private flush(): void {
    const { file, pending } = this;
    this.pending = undefined;
    clearTimeout(pending?.timer);
    if (!file || !pending) return;
    try {
      fs.mkdirSync(path.dirname(file), { recursive: true });
      fs.writeFileSync(`${file}.tmp`, JSON.stringify(pending.value), { mode: 0o600 });
      fs.renameSync(`${file}.tmp`, file);
    } catch (error) {
      this.logError(`Cannot save the open chats to ${file}: ${String(error)}`);
    }
  }
}

// Updates this process's PATH, which VS Code reads from the login shell only at startup.
import { execFile } from "node:child_process";
import * as path from "node:path";
import { promisify } from "node:util";

const SHELL_TIMEOUT_MS = 5000;

/** Prepends the login shell's PATH entries that are missing. Returns whether there were any. */
export async function refreshSearchPath(): Promise<boolean> {
  if (process.platform === "win32") return false;
  const current = process.env.PATH?.split(path.delimiter) ?? [];
  const added = (await readShellPath()).filter(
    (directory) => path.isAbsolute(directory) && !current.includes(directory),
  );
  if (added.length) process.env.PATH = [...added, ...current].join(path.delimiter);
  return added.length > 0;
}

/** Returns no entries if the shell fails or times out. */
async function readShellPath(): Promise<string[]> {
  const args = ["-i", "-l", "-c", "echo; /usr/bin/env"];
  const options = { timeout: SHELL_TIMEOUT_MS, killSignal: "SIGKILL" } as const;
  const result = promisify(execFile)(process.env.SHELL ?? "/bin/sh", args, options);
  result.child.stdin?.end();
  const { stdout } = await result.catch(() => ({ stdout: "" }));
  return /^PATH=(.*)/m.exec(stdout)?.[1]?.split(path.delimiter) ?? [];
}

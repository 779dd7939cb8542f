// A spare process evaluates Gemini's modules, and gets its environment and directory later. If the
// modules have read anything that differs in that launch, a new Node.js replaces this process.
import { on } from "node:events";
import fs from "node:fs";
import module from "node:module";
import { setImmediate } from "node:timers/promises";

import { wrapFunction } from "./symbols.mjs";

/** @typedef {{argv: string[], env: Record<string, string>, cwd: string}} Launch */

// These accesses cannot be compared by value. The ones in the tested version have no effect:
// `debug` looks for DEBUG_*, which the spare has, and `systeminformation` copies for Windows.
const MAX_ENUMERATION_COUNT = 2;
// Node.js resolves the entry point's absolute path (1), `graceful-fs` fills a cache that `chdir`
// clears (2), and `ink` prepares the terminal UI's stack traces and debug log (3).
const MAX_DIRECTORY_READ_COUNT = 6;

/**
 * Call it before Gemini's modules are loaded. The function that it returns waits for the launch,
 * applies it, and returns the bridge's URL in it.
 * @param {string} node The program that the daemon ran.
 */
export async function prepareSpare(node) {
  // A version manager's shim chooses Node.js by the directory and the environment.
  if (fs.realpathSync(node) !== process.execPath) replaceProcess(await receiveLaunch());
  const stopRecording = recordAccesses();
  return async () => {
    const isValidFor = stopRecording();
    module.flushCompileCache();
    const launch = await receiveLaunch();
    if (!isValidFor(launch.env)) replaceProcess(launch);
    process.chdir(launch.cwd);
    Object.assign(process.env, launch.env);
    // The daemon appends the bridge's flag to the user's.
    return launch.env.NODE_OPTIONS.split("--import=").at(-1) ?? "";
  };
}

/** Returns a function that stops the recording, and returns a predicate on environments. */
function recordAccesses() {
  const { env } = process;
  const initialEnv = { ...env };
  /** @type {Set<string>} */
  const names = new Set();
  let enumerationCount = 0;
  let directoryReadCount = 0;

  /** @type {<T>(name: string | symbol, result: T) => T} */
  const record = (name, result) => (names.add(String(name)), result);
  process.env = new Proxy(env, {
    get: (_, name) => record(name, Reflect.get(env, name)),
    has: (_, name) => record(name, Reflect.has(env, name)),
    set: (_, name, value) => record(name, Reflect.set(env, name, value)),
    deleteProperty: (_, name) => record(name, Reflect.deleteProperty(env, name)),
    getOwnPropertyDescriptor: (_, name) => record(name, Object.getOwnPropertyDescriptor(env, name)),
    ownKeys: () => (enumerationCount++, Reflect.ownKeys(env)),
  });

  // `graceful-fs` replaces `process.cwd`, so each value that it takes is wrapped.
  const current = { cwd: process.cwd };
  /** @param {() => string} cwd */
  const setCwd = (cwd) => {
    current.cwd = cwd;
    wrapFunction(current, "cwd", (original) => (directoryReadCount++, original()));
  };
  setCwd(process.cwd);
  Object.defineProperty(process, "cwd", { get: () => current.cwd, set: setCwd });
  module.syncBuiltinESMExports();

  return () => {
    process.env = env;
    // Copying the environment reads this one, in which only the bridge's options differ.
    names.delete("NODE_OPTIONS");
    const accessedNames = [...names];
    const isComparable =
      enumerationCount <= MAX_ENUMERATION_COUNT && directoryReadCount <= MAX_DIRECTORY_READ_COUNT;
    return (/** @type {Record<string, string>} */ launchEnv) =>
      isComparable && accessedNames.every((name) => launchEnv[name] === initialEnv[name]);
  };
}

/** Reads the notification `_spare/assign`, and acknowledges it. @returns {Promise<Launch>} */
async function receiveLaunch() {
  const chunks = [];
  for await (const [chunk] of on(process.stdin, "data", { close: ["end"] })) {
    chunks.push(chunk);
    if (chunk.includes("\n")) break;
  }
  if (!chunks.at(-1)?.includes("\n")) process.exit(0);
  process.stdin.pause(); // Node.js stops reading from the pipe in the next tick.
  await setImmediate();
  fs.writeSync(1, `${JSON.stringify({ jsonrpc: "2.0", method: "_spare/assigned" })}\n`);
  return JSON.parse(Buffer.concat(chunks).toString()).params;
}

/** Keeps the pid and the standard streams. Does not return. @param {Launch} launch */
function replaceProcess({ argv, env, cwd }) {
  process.chdir(cwd);
  /** @type {NonNullable<typeof process.execve>} */ (process.execve)(argv[0], argv, env);
}

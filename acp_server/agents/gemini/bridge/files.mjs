// Routes Gemini's reads and writes of workspace files through the daemon, which merges and records
// them, and tells it when a shell command runs.
import { AsyncLocalStorage } from "node:async_hooks";

import { NOT_FOUND } from "./connection.mjs";
import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

/**
 * The file's text, or null if it is missing, as one call of an edit tool first read it. The call
 * computes its approval and its write from that text, so the two cannot differ.
 * @typedef {{base?: Promise<string | null>}} Edit
 */

/** @type {AsyncLocalStorage<Edit>} */
const currentEdit = new AsyncLocalStorage();
/** By tool invocation. @type {WeakMap<object, Edit>} */
const edits = new WeakMap();

export function installFileHook() {
  // Gemini's `read_file` bypasses its file system service.
  wrapFunction(gemini, "readFileWithEncoding", async (readFromDisk, path, ...args) => {
    const turn = getServingTurn(path);
    const callId = gemini.getToolCallContext()?.callId;
    // Without a call it is an attachment. A bulk read would open every file in the editor.
    if (!turn || (callId && turn.toolCalls.getToolName(callId) !== "read_file")) {
      return readFromDisk(path, ...args);
    }
    return turn.sendRequest("fs/read_text_file", { path }).then(
      ({ content }) => content,
      () => readFromDisk(path, ...args),
    );
  });
  for (const { prototype } of [gemini.EditToolInvocation, gemini.WriteFileToolInvocation]) {
    for (const method of ["shouldConfirmExecute", "execute"]) {
      wrapFunction(prototype, method, async function (run, ...args) {
        const edit = edits.get(this) ?? (await startEdit(this));
        return currentEdit.run(edit, run, ...args);
      });
    }
  }
  wrapFunction(gemini.ShellToolInvocation.prototype, "execute", async (execute, ...args) => {
    const turn = currentSession.getStore()?.turn;
    await turn?.sendRequest("_broker/command_starting", {});
    try {
      return await execute(...args);
    } finally {
      await turn?.sendRequest("_broker/command_ended", {}).catch(() => {});
    }
  });
}

/** Replaces the file system service of the session's edit tools. @param {import("./session.mjs").Session} session */
export function routeFileAccess({ config }) {
  const disk = config.getFileSystemService();
  config.setFileSystemService({
    /** @param {string} path */
    async readTextFile(path) {
      const turn = getServingTurn(path);
      if (!turn) return disk.readTextFile(path);
      const edit = currentEdit.getStore() ?? {};
      edit.base ??= turn
        .sendRequest("fs/read_text_file", { path, _meta: { broker: { isForTool: true } } })
        .then(
          ({ content }) => content,
          (error) => (error.code === NOT_FOUND ? null : throwAsPlainError(error)),
        );
      const text = await edit.base;
      if (text === null) throw Object.assign(new Error(`${path} is missing`), { code: "ENOENT" });
      return text;
    },
    /** @param {string} path @param {string} content */
    async writeTextFile(path, content) {
      const turn = getServingTurn(path);
      if (!turn) return disk.writeTextFile(path, content);
      const _meta = { broker: { base: await currentEdit.getStore()?.base } };
      await turn
        .sendRequest("fs/write_text_file", { path, content, _meta })
        .catch(throwAsPlainError);
    },
  });
}

/**
 * For `write_file`, first adds to the content what others have changed since the model saw the file.
 * @type {(invocation: any) => Promise<Edit>}
 */
async function startEdit(invocation) {
  /** @type {Edit} */
  const edit = {};
  edits.set(invocation, edit);
  const { resolvedPath: path, params } = invocation;
  const turn = invocation instanceof gemini.WriteFileToolInvocation && getServingTurn(path);
  if (turn) {
    edit.base = turn
      .sendRequest("_broker/prepare_write", { path, content: params.content })
      .then(({ base, content }) => {
        invocation.params = { ...params, content };
        return base;
      }, throwAsPlainError);
    await edit.base.catch(() => {}); // The tool reports the error when it reads the file.
  }
  return edit;
}

/** Returns the running turn, if the daemon serves `path`. @param {string} path */
function getServingTurn(path) {
  const session = currentSession.getStore();
  const isWorkspaceFile =
    session?.directories.some((directory) => gemini.isWithinRoot(path, directory)) &&
    !gemini.isWithinRoot(path, gemini.Storage.getGlobalGeminiDir());
  return isWorkspaceFile ? session?.turn : undefined;
}

/** Gemini would take a JSON-RPC code for an errno. @type {(error: Error) => never} */
function throwAsPlainError(error) {
  throw new Error(error.message);
}

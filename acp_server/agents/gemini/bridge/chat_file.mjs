// A session's chat file. The daemon's store is the authority: it supplies the file's content at a
// load, and receives every record that Gemini appends.
import fs from "node:fs";
import path from "node:path";

import { currentSession } from "./context.mjs";
import { gemini, wrapFunction } from "./symbols.mjs";

const MAX_NOTIFICATION_BYTES = 8 * 2 ** 20;
/** Keeps Gemini's converter from dropping a prompt that starts like a command, such as `/usr`. */
const PROMPT_GUARD = { text: "prompt" };

export function installChatFileHook() {
  wrapFunction(
    gemini.ChatRecordingService.prototype,
    "appendRecord",
    function (appendRecord, record) {
      const session = currentSession.getStore();
      if (!session || this.sessionId !== session.id) return appendRecord(record);
      if (record.type === "user" && session.turn) record.brokered = true;
      // Gemini's rollback of an aborted turn has the same form as a user's `/rewind` in a terminal.
      if (record.$rewindTo) record.brokered = true;
      // A header starts an empty conversation, as after a hook has cleared the context.
      const records = record.projectHash ? [{ $set: { messages: [] } }, record] : [record];
      session.chatFile.sendRecords(records);
      session.chatFile.guardAppend(this.getConversationFilePath(), () => appendRecord(record));
    },
  );
}

export class ChatFile {
  /** Held open: a Gemini that starts in the workspace deletes chats without a finished turn. */
  #descriptor = -1;
  #path = "";
  #expectedSize = 0;
  #session;

  /** @param {import("./session.mjs").Session} session */
  constructor(session) {
    this.#session = session;
  }

  /**
   * Writes `history` as the chat file, and resumes Gemini's chat from it.
   * @param {string} history
   * @returns {Promise<void>}
   */
  async restore(history) {
    const { config, id } = this.#session;
    const directory = path.join(config.storage.getProjectTempDir(), "chats");
    fs.mkdirSync(directory, { recursive: true });
    const suffix = `-${id.slice(0, 8)}.jsonl`;
    const minute = new Date().toISOString().slice(0, 16).replace(":", "-");
    let filePath = path.join(directory, `session-${minute}${suffix}`);
    for (const name of fs.readdirSync(directory).filter((name) => name.endsWith(suffix))) {
      const existing = await gemini.loadConversationRecord(path.join(directory, name), {
        metadataOnly: true,
      });
      if ((existing?.sessionId ?? id) === id) filePath = path.join(directory, name);
    }
    this.#write(filePath, history);
    const conversation = await gemini.loadConversationRecord(filePath);
    if (!conversation && !fs.existsSync(filePath)) return this.restore(history);
    const messages = conversation.messages.map((/** @type {any} */ message) =>
      message.brokered ? { ...message, content: [PROMPT_GUARD, message.content].flat() } : message,
    );
    const turns = gemini.convertSessionToClientHistory(messages);
    for (const { content } of turns) {
      content.parts = content.parts.filter((/** @type {object} */ part) => part !== PROMPT_GUARD);
    }
    // A crash leaves an unanswered prompt, which Gemini would merge into the next one.
    const last = turns.at(-1)?.content;
    if (
      last?.role === "user" &&
      !last.parts.some((/** @type {any} */ part) => part.functionResponse)
    ) {
      turns.pop();
    }
    await config.getGeminiClient().resumeChat(turns, { conversation, filePath });
  }

  /** @param {object[]} records */
  sendRecords(records) {
    const data = Buffer.from(records.map((record) => `${JSON.stringify(record)}\n`).join(""));
    for (let offset = 0; offset < data.length; offset += MAX_NOTIFICATION_BYTES) {
      const base64 = data.toString("base64", offset, offset + MAX_NOTIFICATION_BYTES);
      this.#session.sendNotification("_gemini/history", { base64 });
    }
  }

  /**
   * Runs `append`, after writing the file again if it has been deleted.
   * @type {(filePath: string | null, append: () => void) => void}
   */
  guardAppend(filePath, append) {
    if (filePath === this.#path && !fs.existsSync(filePath)) {
      const content = Buffer.alloc(fs.fstatSync(this.#descriptor).size);
      fs.readSync(this.#descriptor, content, { position: 0 });
      this.#write(filePath, content);
    }
    append();
    if (filePath && filePath !== this.#path) this.#open(filePath);
    if (this.#path) this.#expectedSize = fs.fstatSync(this.#descriptor).size;
  }

  /** Returns true if another process, such as `gemini --resume`, has written to the file. */
  isModified() {
    const size = fs.statSync(this.#path, { throwIfNoEntry: false })?.size;
    return size !== undefined && size !== this.#expectedSize;
  }

  close() {
    if (this.#path) fs.closeSync(this.#descriptor);
    this.#path = "";
  }

  /** @type {(filePath: string, content: string | Buffer) => void} */
  #write(filePath, content) {
    const temporaryPath = path.join(path.dirname(filePath), `.${process.pid}.tmp`);
    fs.mkdirSync(path.dirname(filePath), { recursive: true });
    if (process.platform === "win32") {
      // Windows cannot replace a file that any reader has open.
      this.close();
      fs.writeFileSync(filePath, content);
      return this.#open(filePath);
    }
    fs.writeFileSync(temporaryPath, content, { mode: 0o600 });
    this.#open(temporaryPath);
    fs.renameSync(temporaryPath, (this.#path = filePath));
  }

  /** @param {string} filePath */
  #open(filePath) {
    this.close();
    this.#descriptor = fs.openSync(filePath, "a+");
    this.#path = filePath;
    this.#expectedSize = fs.fstatSync(this.#descriptor).size;
  }
}

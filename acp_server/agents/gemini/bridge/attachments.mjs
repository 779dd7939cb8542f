// Converts a prompt's content blocks to the model's parts. Linked files are read under Gemini's
// ignore and access rules, and each one that is left out is named in a notice.
import fs from "node:fs";
import path from "node:path";
import { fileURLToPath } from "node:url";

import { gemini } from "./symbols.mjs";

const LINE_RANGE = /^#L?(\d{1,9})(?:[C,]\d+)?(?:[-:]L?(\d{1,9})(?:[C,]\d+)?)?$/;

/**
 * Returns the parts: the prompt with an `@` mention for each attachment, then their contents.
 * @type {(turn: import("./turn.mjs").Turn, blocks: any[]) => Promise<any[]>}
 */
export async function resolvePrompt(turn, blocks) {
  /** @type {any[]} */
  const parts = [];
  const attachedParts = [];
  /** @type {(label: string, next: any) => void} */
  const addMention = (label, next) => {
    const before = /\S$/.test(parts.at(-1)?.text ?? "") ? " " : "";
    parts.push({ text: `${before}@${label}${/^\S/.test(next?.text ?? "") ? " " : ""}` });
  };
  for (const [index, block] of blocks.entries()) {
    if (block.type === "text") parts.push({ text: block.text });
    else if (block.type === "part") parts.push(block.part);
    else if (block.data !== undefined)
      parts.push({ inlineData: { mimeType: block.mimeType, data: block.data } });
    else {
      const { label, part } = block.resource
        ? convertResource(block.resource)
        : await readLink(turn, block.uri);
      addMention(label, blocks[index + 1]);
      if (part) attachedParts.push({ text: `\nContent from @${label}:\n` }, part);
    }
  }
  if (attachedParts.length)
    parts.push({ text: `\n${gemini.REFERENCE_CONTENT_START}` }, ...attachedParts);
  // The API rejects an empty text part.
  return parts.filter((part) => part.text !== "");
}

/** @param {any} resource */
function convertResource({ uri, text, blob, mimeType = "application/octet-stream" }) {
  return {
    label: uri,
    part: blob === undefined ? { text } : { inlineData: { mimeType, data: blob } },
  };
}

/** @type {(turn: import("./turn.mjs").Turn, uri: string) => Promise<{label: string, part?: object}>} */
async function readLink(turn, uri) {
  if (!/^file:/i.test(uri)) return { label: uri };
  let label = uri;
  try {
    const { filePath, lines } = parseFileUri(uri);
    label = lines.length ? `${filePath}#L${lines.join("-")}` : filePath;
    return { label, part: await readFile(turn, filePath, lines) };
  } catch (/** @type {any} */ error) {
    turn.signal.throwIfAborted();
    turn.session.sendNotice("warning", `${label} was not attached.`, error.message);
    return { label };
  }
}

/** @param {string} uri */
function parseFileUri(uri) {
  // Some editors do not encode the path, and a file name can contain `%` or `#`.
  const literalPath = uri.slice("file://".length);
  if (fs.existsSync(literalPath)) return { filePath: literalPath, lines: [] };
  const url = new URL(uri);
  const [, first, last = first] = LINE_RANGE.exec(url.hash) ?? [];
  const lines = first
    ? [first, last].map((line) => Math.max(Number(line), 1)).sort((a, b) => a - b)
    : [];
  return { filePath: fileURLToPath(url), lines };
}

/**
 * Returns the file's content, or nothing for a directory, which the model explores by itself.
 * @type {(turn: import("./turn.mjs").Turn, filePath: string, lines: number[]) => Promise<object | undefined>}
 */
async function readFile(turn, filePath, lines) {
  const { config } = turn.session;
  if (!fs.existsSync(filePath)) throw new Error("The file does not exist.");
  const realPath = fs.realpathSync(filePath);
  const root = config.getTargetDir();
  // A symbolic link is ignored if either it or its target is.
  const linkPath = path.join(fs.realpathSync(path.dirname(filePath)), path.basename(filePath));
  const realRoot = fs.realpathSync(root);
  for (const candidate of new Set([linkPath, realPath])) {
    const pathInRoot = path.resolve(root, path.relative(realRoot, candidate));
    if (config.getFileService().shouldIgnoreFile(pathInRoot, config.getFileFilteringOptions())) {
      throw new Error("An ignore file, such as .gitignore or .geminiignore, excludes it.");
    }
  }
  const stats = fs.statSync(realPath);
  if (stats.isDirectory()) return undefined;
  if (!stats.isFile()) throw new Error("It is not a regular file.");
  if (config.validatePathAccess(realPath, "read")) {
    /** @type {string[]} */
    const directories = config.getWorkspaceContext().getDirectories();
    if (directories.some((directory) => gemini.isWithinRoot(realPath, directory))) {
      throw new Error("Gemini blocks access to this file, because it may contain secrets.");
    }
    const toolCall = { title: `Attach ${realPath}, which is outside the workspace`, kind: "read" };
    if (!(await turn.toolCalls.confirmAction(toolCall))) throw new Error("Access was rejected.");
    config.getWorkspaceContext().addReadOnlyPath(realPath);
  }
  const result = await gemini.processSingleFileContent(
    realPath,
    root,
    config.getFileSystemService(),
    ...lines,
  );
  if (result.error) throw new Error(result.error);
  if (typeof result.llmContent !== "string") return result.llmContent;
  if (result.returnDisplay.startsWith("Skipped")) throw new Error(result.llmContent);
  if (!result.isTruncated || lines.length) return { text: result.llmContent };
  turn.session.sendNotice("info", `${filePath} was attached in part.`, `${result.returnDisplay}.`);
  return { text: `[${result.returnDisplay}]\n${result.llmContent}` };
}

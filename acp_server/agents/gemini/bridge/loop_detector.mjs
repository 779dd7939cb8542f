// Makes Gemini's loop detector cheap, with the same verdicts. It keeps the positions of every
// 50-character window of the recent text, and shifts all of them for each streamed chunk.
import { gemini, wrapFunction } from "./symbols.mjs";

/** Replaces the detector's map from window to positions. Positions are shifted when read. */
class WindowIndex {
  /** @type {Map<string, {positions: number[], offset: number}>} */
  #entries = new Map();
  /** The number of characters that were dropped from the start of the text. */
  #offset = 0;
  #prunedOffset = 0;

  /** @param {string} key */
  get(key) {
    const entry = this.#entries.get(key);
    if (!entry) return undefined;
    const shift = this.#offset - entry.offset;
    if (shift) {
      entry.positions = entry.positions.map((index) => index - shift).filter((index) => index >= 0);
      entry.offset = this.#offset;
    }
    return entry.positions.length ? entry.positions : undefined;
  }

  /** @param {string} key @param {number[]} positions */
  set(key, positions) {
    this.#entries.set(key, { positions, offset: this.#offset });
  }

  clear() {
    this.#entries.clear();
  }

  /** Gives `truncateAndUpdate` nothing to shift. */
  entries() {
    return [];
  }

  /** @param {number} count */
  dropCharacters(count) {
    this.#offset += count;
    if (this.#offset - this.#prunedOffset < gemini.MAX_HISTORY_LENGTH) return;
    this.#prunedOffset = this.#offset;
    for (const [key, { positions, offset }] of this.#entries) {
      if ((positions.at(-1) ?? -1) + offset < this.#offset) this.#entries.delete(key);
    }
  }
}

export function installLoopDetector() {
  const { prototype } = gemini.LoopDetectionService;
  const windowLength = gemini.CONTENT_CHUNK_SIZE;
  wrapFunction(prototype, "truncateAndUpdate", function (truncate) {
    // This runs before the first window is added, so the replaced map is empty.
    if (this.contentStats instanceof Map) this.contentStats = new WindowIndex();
    const previousLength = this.streamContentHistory.length;
    truncate();
    this.contentStats.dropCharacters(previousLength - this.streamContentHistory.length);
  });
  // The key is the text instead of its SHA-256, which also equates all lone surrogates.
  wrapFunction(prototype, "analyzeContentChunksForLoop", function () {
    for (; this.hasMoreChunksToProcess(); this.lastContentIndex++) {
      const text = this.streamContentHistory.substr(this.lastContentIndex, windowLength);
      if (this.isLoopDetectedForChunk(text, text.toWellFormed())) return true;
    }
    return false;
  });
}

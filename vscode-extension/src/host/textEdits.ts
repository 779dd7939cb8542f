// Computes the replacements that turn one text into another.
import { diffLines } from "diff";

const DIFF_TIMEOUT_MS = 200;

export interface Replacement {
  /** Offsets in the old text. */
  start: number;
  end: number;
  text: string;
}

/** Returns one replacement per run of changed lines, so cursors and folds elsewhere are kept. */
export function computeReplacements(oldText: string, newText: string): Replacement[] {
  const changes = diffLines(oldText, newText, { timeout: DIFF_TIMEOUT_MS });
  if (!changes) return [{ start: 0, end: oldText.length, text: newText }];
  const replacements: Replacement[] = [];
  let offset = 0;
  for (const { value, added, removed } of changes) {
    const end = added ? offset : offset + value.length;
    if (added || removed) {
      const previous = replacements.at(-1)?.end === offset ? replacements.pop() : undefined;
      const text = (previous?.text ?? "") + (added ? value : "");
      replacements.push({ start: previous?.start ?? offset, end, text });
    }
    offset = end;
  }
  return replacements;
}

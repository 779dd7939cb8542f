import { expect, test } from "vitest";
import { computeReplacements } from "../../src/host/textEdits";

test("unchanged lines between two changes are not replaced", () => {
  expect(computeReplacements("a\nb\nc\n", "A\nb\nC\n")).toEqual([
    { start: 0, end: 2, text: "A\n" },
    { start: 4, end: 6, text: "C\n" },
  ]);
});

test("the replacements turn each text into each other text", () => {
  const texts = ["", "a", "a\n", "\n\n", "a\nb", "b\na\nb\n", "a\r\nb\r\n", "😀\na\n"];
  for (const oldText of texts) {
    for (const newText of texts) {
      const result = computeReplacements(oldText, newText).reduceRight(
        (current, { start, end, text }) => current.slice(0, start) + text + current.slice(end),
        oldText,
      );
      expect(result).toBe(newText);
    }
  }
});

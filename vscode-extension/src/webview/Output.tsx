// Renders a command's output. Escape sequences select styles only; the output stays text.
import {
  createColorPalette,
  namedColors,
  parseAnsiSequences,
  type ColorName,
  type ParseToken,
} from "ansi-sequence-parser";
import { memo } from "preact/compat";

/** Matches CSI sequences, OSC sequences, and any other or incomplete escape sequence. */
// eslint-disable-next-line no-control-regex
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]?|\][^\x07\x1b\n]*\x07?|[ -/]*[0-~]?)/g;
const SGR_SEQUENCE = /^.\[[\d;]*m$/;
const PALETTE = createColorPalette(
  Object.fromEntries(
    namedColors.map((name) => [
      name,
      `var(--vscode-terminal-ansi${name.charAt(0).toUpperCase()}${name.slice(1)})`,
    ]),
  ) as Record<ColorName, string>,
);

/** Shows the last `maxLineCount` lines of `text`. Renders nothing if `text` is blank. */
export const Output = memo((props: { text: string; maxLineCount?: number }) => {
  const lines = parseLines(props.text).slice(-(props.maxLineCount ?? Infinity));
  if (!lines.length) return null;
  return (
    <pre class="output tail" tabIndex={0}>
      <span>{lines.flatMap((line, index) => [index ? "\n" : "", ...line.map(renderToken)])}</span>
    </pre>
  );
});

function renderToken({ value, foreground, background, decorations }: ParseToken) {
  if (!foreground && !background && !decorations.size) return value;
  const style = {
    color: foreground ? PALETTE.value(foreground) : undefined,
    backgroundColor: background ? PALETTE.value(background) : undefined,
  };
  return (
    <span class={[...decorations].map((name) => `ansi-${name}`).join(" ")} style={style}>
      {value}
    </span>
  );
}

/** Splits `text` into lines, without trailing blank ones. Text after `\r` replaces its line. */
function parseLines(text: string): ParseToken[][] {
  // The parser accepts only SGR sequences, and does not read an empty parameter list as a reset.
  const normalized = text.replace(ESCAPE_SEQUENCE, (sequence) =>
    SGR_SEQUENCE.test(sequence) ? sequence.replace("[m", "[0m") : "",
  );
  const lines: ParseToken[][] = [[]];
  let isOverwriting = false;
  for (const token of parseAnsiSequences(normalized)) {
    for (const value of token.value.split(/([\r\n])/).filter(Boolean)) {
      if (value === "\n") lines.push([]);
      else if (value !== "\r") {
        if (isOverwriting) lines.at(-1)!.length = 0;
        lines.at(-1)!.push({ ...token, value });
      }
      isOverwriting = value === "\r";
    }
  }
  const lastIndex = lines.findLastIndex((line) => line.some(({ value }) => value.trim()));
  return lines.slice(0, lastIndex + 1);
}

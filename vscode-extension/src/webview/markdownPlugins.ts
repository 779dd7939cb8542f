// The GitHub syntax that markdown-it lacks when raw HTML and inline styles are disabled.
import type { MarkdownIt, StateCore, StateInline } from "markdown-it";

export function addGithubSyntax(markdown: MarkdownIt): void {
  markdown.inline.ruler.push("line_break_tag", parseLineBreakTag);
  markdown.core.ruler.before("inline", "task_markers", parseTaskMarkers);
  markdown.core.ruler.push("cell_alignment", convertCellAlignment);
  markdown.renderer.rules.task_marker = (tokens, index) => {
    const isChecked = tokens[index]!.info !== " ";
    const icon = isChecked ? "pass-filled" : "circle-large-outline";
    return `<span class="task codicon codicon-${icon}" role="checkbox" aria-checked="${isChecked}" aria-readonly="true"></span>`;
  };
}

function parseLineBreakTag(state: StateInline, isSilent: boolean): boolean {
  const tag = /^<br ?\/?>/i.exec(state.src.slice(state.pos, state.pos + "<br />".length))?.[0];
  if (!tag) return false;
  if (!isSilent) state.push("hardbreak", "br", 0);
  state.pos += tag.length;
  return true;
}

/** Converts `[ ]` or `[x]` at the start of a list item to a `task_marker` token. */
function parseTaskMarkers({ tokens, Token }: StateCore): void {
  for (const [index, token] of tokens.entries()) {
    const startsListItem = token.type === "inline" && tokens[index - 2]?.type === "list_item_open";
    const match = startsListItem && /^\[([ x])\] /i.exec(token.content);
    if (!match) continue;
    const marker = new Token("task_marker", "", 0);
    marker.info = match[1]!;
    token.children = [marker];
    token.content = token.content.slice(match[0].length);
  }
}

/** Replaces a cell's `style` with a class, because the content security policy blocks styles. */
function convertCellAlignment({ tokens }: StateCore): void {
  for (const token of tokens) {
    const alignment = /^text-align:(\w+)$/.exec(String(token.attrGet("style")))?.[1];
    if (alignment) token.attrs = [["class", `align-${alignment}`]];
  }
}

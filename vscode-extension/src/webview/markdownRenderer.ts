// Renders the model's Markdown as sanitized HTML: no scripts, command links or images.
import DOMPurify from "dompurify";
import hljs from "highlight.js/lib/common";
import MarkdownIt from "markdown-it";
import { addGithubSyntax } from "./markdownPlugins";

const MAX_HIGHLIGHT_LENGTH = 50_000;
const CODE_BUTTONS = `<span class="code-actions">
  <button class="icon codicon codicon-copy" data-action="copyText" title="Copy" aria-label="Copy code"></button>
  <button class="icon codicon codicon-insert" data-action="insertText" title="Insert at cursor" aria-label="Insert code at cursor"></button>
</span>`;
const SANITIZER_CONFIG = {
  ALLOWED_TAGS:
    "p br hr h1 h2 h3 h4 h5 h6 ul ol li blockquote a em strong s code pre div span button table thead tbody tr th td".split(
      " ",
    ),
  ALLOWED_ATTR: ["href", "title", "class", "start", "role"],
};

const markdown = new MarkdownIt({ html: false, linkify: true })
  .disable("image")
  .use(addGithubSyntax);
markdown.linkify.set({ fuzzyLink: false }); // Otherwise `main.py` is linked as a domain.
markdown.validateLink = (url) =>
  isWebLink(url) || !/^[a-z][a-z0-9+.-]*:(?!\d)|^\/\//i.test(url.trim());
markdown.renderer.rules.fence = markdown.renderer.rules.code_block = (tokens, index) => {
  const { content, info } = tokens[index]!;
  const language = info.trim().split(/\s/)[0] ?? "";
  const code =
    hljs.getLanguage(language) && content.length < MAX_HIGHLIGHT_LENGTH
      ? hljs.highlight(content, { language }).value
      : markdown.utils.escapeHtml(content);
  return `<div class="code">${CODE_BUTTONS}<pre><code>${code}</code></pre></div>`;
};

/** Returns whether `text` may define a reference link, which can change any earlier block. */
export function hasLinkDefinition(text: string): boolean {
  return /^ {0,3}\[[^\]\n]+\]:/m.test(text);
}

export function isWebLink(url: string): boolean {
  return /^(https?|mailto):/i.test(url);
}

/**
 * Renders `text` in two parts. `stable` holds the blocks that appended text cannot change, and
 * `length` is their length in `text`. During streaming, only `tail` is rendered again.
 */
export function renderMarkdown(text: string): { stable: string; length: number; tail: string } {
  const env = {};
  const tokens = markdown.parse(text, env);
  const blockStarts = tokens.flatMap((token, index) =>
    token.level === 0 && token.map ? [index] : [],
  );
  // Appended text can still merge the last block into the previous one.
  const splitIndex = blockStarts.at(-2) ?? 0;
  const lines = text.split(/(?<=\r\n|\n|\r(?!\n))/, splitIndex ? tokens[splitIndex]!.map![0] : 0);
  const html = (part: typeof tokens) =>
    DOMPurify.sanitize(markdown.renderer.render(part, markdown.options, env), SANITIZER_CONFIG);
  return {
    stable: html(tokens.slice(0, splitIndex)),
    length: lines.join("").length,
    tail: html(tokens.slice(splitIndex)),
  };
}

import { useLayoutEffect, useRef } from "preact/hooks";
import { postToHost } from "./host";
import { hasLinkDefinition, isWebLink, renderMarkdown } from "./markdownRenderer";

/** Renders `text` incrementally. Each new `text` must start with the previous one. */
export function Markdown({ text }: { text: string }) {
  const stable = useRef<HTMLDivElement>(null);
  const tail = useRef<HTMLDivElement>(null);
  const offset = useRef(0);
  useLayoutEffect(() => {
    if (hasLinkDefinition(text)) {
      offset.current = 0;
      stable.current!.replaceChildren();
    }
    const html = renderMarkdown(text.slice(offset.current));
    offset.current += html.length;
    stable.current!.insertAdjacentHTML("beforeend", html.stable);
    tail.current!.innerHTML = html.tail;
  }, [text]);
  return (
    <div class="markdown" onClick={handleClick}>
      <div ref={stable} />
      <div ref={tail} />
    </div>
  );
}

function handleClick(event: MouseEvent): void {
  const target = event.target as HTMLElement;
  const { action } = target.dataset;
  if (action === "copyText" || action === "insertText") {
    postToHost(action, target.closest(".code")?.querySelector("code")?.textContent ?? "");
  }
  const href = target.closest("a")?.getAttribute("href");
  if (href && !isWebLink(href)) {
    event.preventDefault();
    event.stopPropagation(); // Bypasses VS Code's link handler.
    const [, path = "", line] = /^(.*?)(?:(?:#L|:)(\d+).*)?$/s.exec(href) ?? [];
    postToHost("openFile", decodeURI(path), line ? Number(line) : undefined);
  }
}

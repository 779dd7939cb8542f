import { getTexts, renderApp, sendEvents } from "../support/webview";
import { expect, test } from "vitest";
import { renderMarkdown } from "../../src/webview/markdownRenderer";
import { createAgentChunk } from "../support/events";

function renderToElement(text: string): HTMLElement {
  const { stable, tail } = renderMarkdown(text);
  return Object.assign(document.createElement("div"), { innerHTML: stable + tail });
}

test.each([
  "<script>alert(1)</script>",
  '<img src=x onerror="alert(1)">',
  '<br onclick="alert(1)">',
  '<button data-action="insertText">x</button>',
  "[a](command:workbench.action.quit)",
  "<command:workbench.action.quit>",
  "[a](JavaScript:alert(1))",
  "[a](java&#115;cript:alert(1))",
  "[a](vscode://x/y)",
  "[a](data:text/html,x)",
  "[a](//example.com)",
  "[a][1]\n\n[1]: command:workbench.action.quit",
  "main.py",
])("%j renders as text only", (text) => {
  expect(renderToElement(text).querySelectorAll(":not(p)")).toHaveLength(0);
});

test.each(["https://example.com/a", "mailto:a@example.com", "src/a.py#L2"])(
  "%s is linked",
  (href) => {
    expect(renderToElement(`[a](${href})`).querySelector("a")?.getAttribute("href")).toBe(href);
  },
);

test("an image is not loaded", () => {
  expect(renderToElement("![a](https://example.com/a.png)").querySelector("img")).toBeNull();
});

test("a code block and its info string are escaped", () => {
  const element = renderToElement('```"><img src=x>\n<b>code</b>\n```');

  expect(element.querySelector("code")?.textContent).toBe("<b>code</b>\n");
  expect(element.querySelector("img, b")).toBeNull();
});

test("task list items become checkboxes", () => {
  const items = [...renderToElement("- [x] **a**\n- [ ] b\n- c [x] d").querySelectorAll("li")];

  expect(
    items.map((item) => [
      item.querySelector("[role=checkbox]")?.getAttribute("aria-checked"),
      item.textContent,
    ]),
  ).toEqual([
    ["true", "a"],
    ["false", "b"],
    [undefined, "c [x] d"],
  ]);
});

test("table cells keep their alignment and line breaks", () => {
  const element = renderToElement("| a | b |\n|:-:|--:|\n| 1<br>2 | `<br>` |");

  expect([...element.querySelectorAll("td")].map((cell) => cell.outerHTML)).toEqual([
    '<td class="align-center">1<br>\n2</td>',
    '<td class="align-right"><code>&lt;br&gt;</code></td>',
  ]);
});

test.each([
  [
    "lists, code and headings",
    "Title\n===\n\n- a\n\n- b\n\n```py\nx = 1\n\ny\n```\n\nEnd\r\n\r\n> q",
  ],
  ["a late link definition", "See [docs][1].\n\nTwo\n\nThree\n\nFour\n\n[1]: https://example.com"],
  ["an early link definition", "[1]: https://example.com\n\nOne\n\nTwo\n\nThree\n\nSee [docs][1]."],
])("streaming %s by character renders the same HTML as one chunk", (_name, text) => {
  renderApp();

  for (const character of text) sendEvents(createAgentChunk(character));

  const parts = [...document.querySelectorAll(".markdown > div")].map((part) => part.innerHTML);
  expect(parts.join("")).toBe(renderToElement(text).innerHTML);
  expect(getTexts(".markdown a")).toEqual(text.includes("[docs]") ? ["docs"] : []);
});

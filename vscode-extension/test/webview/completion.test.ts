import { expect, test } from "vitest";
import type { Attachment } from "../../src/shared/messages";
import { getCompletions, getMentionQuery } from "../../src/webview/completion";

const COMMANDS = ["about", "memory", "memory show"].map((name) => ({ name, description: name }));
const ATTACHMENTS = ["src/Cart.ts", "README.md"].map((label): Attachment => ({
  label,
  icon: "file",
  block: { type: "resource_link", uri: `file:///${label}`, name: label },
}));

test.each([
  ["@", ""],
  ["see @src/a", "src/a"],
  ["line\n@a", "a"],
  ["user@example.com", undefined],
  ["@a done", undefined],
])("the mention query of %j is %j", (text, expected) => {
  expect(getMentionQuery(text)).toBe(expected);
});

test.each([
  ["/", ["/about ", "/memory ", "/memory show "]],
  ["/memory ", ["/memory show "]],
  ["/unknown", []],
  ["see /a", []],
  ["", []],
])("%j completes to the commands %j", (text, expected) => {
  expect(getCompletions(text, COMMANDS).map(({ replacement }) => replacement)).toEqual(expected);
});

test("a mention is replaced by the label and keeps the preceding text", () => {
  const [completion] = getCompletions("see @active", [], {
    query: "active",
    attachments: ATTACHMENTS,
  });

  expect(completion).toMatchObject({ replacement: "see src/Cart.ts ", attachment: ATTACHMENTS[0] });
});

test("suggestions for an earlier query are filtered case-insensitively", () => {
  const completions = getCompletions("@cart", [], { query: "", attachments: ATTACHMENTS });

  expect(completions.map(({ label }) => label)).toEqual(["src/Cart.ts"]);
});

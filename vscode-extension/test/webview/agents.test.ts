import { expect, test } from "vitest";
import { GEMINI_AGENT } from "../../src/shared/agents";
import { createCallUpdate, createTurnEnd, OTHER_AGENT } from "../support/events";
import { getTexts, renderApp, sendEvents, sendState } from "../support/webview";

function createAgentOption(...names: string[]) {
  const options = names.map((name) => ({ name, value: name }));
  return { id: "agent", name: "Agent", type: "select" as const, currentValue: "claude", options };
}

test("the agent picker is shown only while there is a choice", () => {
  renderApp({ agent: OTHER_AGENT, options: [createAgentOption("gemini", "claude")] });
  expect(getTexts("option")).toEqual(["gemini", "claude"]);
  expect(getTexts("h2")).toEqual(["Ask Claude"]);

  sendState({ agent: OTHER_AGENT, options: [createAgentOption("claude")] });

  expect(getTexts("select")).toEqual([]);
  expect(document.querySelector("textarea")?.placeholder).toBe("Ask Claude…");
});

test.each([
  [GEMINI_AGENT, 1],
  [OTHER_AGENT, 0],
])("rewind, Gemini's sign-in and the card's verb depend on the agent: %o", (agent, count) => {
  renderApp({ agent });

  sendEvents(
    { sessionUpdate: "_broker/turn", state: "started", turnId: "t0" },
    { sessionUpdate: "user_message_chunk", content: { type: "text", text: "Go" } },
    createCallUpdate("1", { kind: "read", title: "Read a.txt" }),
    createTurnEnd({ error: { code: -32000, message: "HTTP 401" } }),
  );

  for (const selector of [".prompt-actions", ".notice .primary", ".verb"])
    expect(getTexts(selector)).toHaveLength(count);
});

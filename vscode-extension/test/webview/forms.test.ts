import {
  advanceTime,
  clickButton,
  fillField,
  getPostedCommands,
  getTexts,
  pressKey,
  renderApp,
  sendEvents,
} from "../support/webview";
import { expect, test } from "vitest";
import type { Question } from "../../src/shared/messages";
import { ACTIVATION_DELAY_MS } from "../../src/webview/PermissionCard";
import { createOutput, createTurnEnd, PERMISSION_OPTIONS, TURN_START } from "../support/events";

const QUESTION: Question = {
  id: "1",
  message: "Configure",
  schema: {
    properties: {
      choice: { type: "string", oneOf: [{ const: "a", title: "A" }] },
      other: { type: "string", title: "Other" },
      tags: { type: "array", items: { type: "string", enum: ["x", "y", "z"] } },
      count: { type: "integer", title: "Count" },
    },
  },
};

test("a form submits typed values, and omits empty fields", () => {
  renderApp({ questions: [QUESTION] });
  clickButton("Submit");
  expect(getPostedCommands("respondToQuestion")).toEqual([]);

  for (const value of "axz") document.querySelector<HTMLElement>(`[value=${value}]`)!.click();
  fillField("Count", "0");
  clickButton("Submit");

  expect(getPostedCommands("respondToQuestion")).toEqual([
    ["1", { action: "accept", content: { choice: "a", tags: ["x", "z"], count: 0 } }],
  ]);
});

test("a plan is rendered as Markdown, and a comment rejects it", () => {
  const toolCall = {
    toolCallId: "1",
    kind: "switch_mode" as const,
    content: createOutput("# Steps"),
  };
  renderApp({
    permissionRequests: [{ id: "1", toolCall, options: PERMISSION_OPTIONS, acceptsReason: true }],
  });
  advanceTime(ACTIVATION_DELAY_MS);
  expect(getTexts(".permission h1")).toEqual(["Steps"]);

  fillField("Comment on the plan", "Add tests");
  pressKey("s");
  pressKey("Enter");

  expect(getPostedCommands("respondToPermission")).toEqual([["1", "reject", "Add tests"]]);
});

test("Ctrl+Enter steers", () => {
  renderApp({ status: "working" });

  fillField("Message to Gemini", "Use tabs");
  pressKey("Enter", { ctrlKey: true });

  expect(getPostedCommands("steerTurn")).toEqual([["Use tabs"]]);
  expect(getPostedCommands("sendPrompt")).toEqual([]);
});

test("a compaction is updated in place, and is cancelled if its turn ends first", () => {
  renderApp();
  const update = { sessionUpdate: "compaction_update", status: "in_progress" } as const;
  const _meta = { broker: { tokensBefore: 900, tokensAfter: 100 } };

  sendEvents(
    TURN_START,
    { ...update, compactionId: "1" },
    { ...update, compactionId: "1", status: "completed", _meta },
    { ...update, compactionId: "2" },
    createTurnEnd({ stopReason: "cancelled" }),
  );

  expect(getTexts(".compaction")).toEqual([
    "Context compacted from 900 to 100 tokens",
    "Compaction cancelled",
  ]);
});

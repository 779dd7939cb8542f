import {
  advanceTime,
  clickButton,
  getPostedCommands,
  getTexts,
  pressKey,
  renderApp,
  sendMessage,
  sendState,
} from "../support/webview";
import { beforeEach, expect, test, vi } from "vitest";
import { ACTIVATION_DELAY_MS } from "../../src/webview/PermissionCard";
import { PERMISSION_OPTIONS } from "../support/events";

function showRequests(...commands: string[]): void {
  const permissionRequests = commands.map((command) => ({
    id: command,
    toolCall: {
      toolCallId: command,
      kind: "execute" as const,
      title: "Shell",
      rawInput: { command },
    },
    options: PERMISSION_OPTIONS,
  }));
  sendState({ permissionRequests });
}

beforeEach(() => {
  vi.spyOn(document, "hasFocus").mockReturnValue(true);
  renderApp();
});

test("parallel requests are shown one at a time, with a count", () => {
  showRequests("make", "pytest", "ruff");

  expect(getTexts(".permission .output")).toEqual(["make"]);
  expect(getTexts(".permission .result")).toEqual(["2 more waiting"]);
});

test.each([
  ["a separate click during the activation delay", ACTIVATION_DELAY_MS - 1, 1],
  ["the second click of a slow double click", ACTIVATION_DELAY_MS, 2],
])("%s does not approve the next request", (_name, delayMs, clickCount) => {
  showRequests("make", "rm a");
  advanceTime(ACTIVATION_DELAY_MS);
  clickButton("Allow");
  showRequests("rm a");
  advanceTime(delayMs);

  clickButton("Allow", clickCount);

  expect(getPostedCommands("respondToPermission")).toEqual([["make", "once"]]);
  advanceTime(1);
  clickButton("Reject");
  expect(getPostedCommands("respondToPermission").at(-1)).toEqual(["rm a", "reject"]);
});

test("each card focuses its allow-once button, and focus then returns to the input", () => {
  showRequests("make", "pytest");
  expect(getTexts(".permission :focus")).toEqual(["Allow"]);
  showRequests("pytest");
  expect(getTexts(".permission :focus")).toEqual(["Allow"]);

  showRequests();

  expect(document.activeElement?.tagName).toBe("TEXTAREA");
});

test("a card does not take focus from a draft", () => {
  sendMessage({ type: "draft", text: "half a sent" });

  showRequests("make");

  expect(document.activeElement?.tagName).toBe("TEXTAREA");
});

test("a held Enter key is ignored, Escape cancels the turn, and typing moves to the input", () => {
  showRequests("make");

  expect(pressKey("Enter", { repeat: true })).toBe(true);
  expect(pressKey("Enter")).toBe(false);
  pressKey("Escape");
  expect(getPostedCommands("cancelTurn")).toHaveLength(1);
  pressKey("n");
  expect(document.activeElement?.tagName).toBe("TEXTAREA");
});

test("a tool with no command or diff shows its arguments", () => {
  const toolCall = { toolCallId: "1", title: "drop_table", rawInput: { table: "users" } };

  sendState({ permissionRequests: [{ id: "1", toolCall, options: PERMISSION_OPTIONS }] });

  expect(getTexts(".permission .output")).toEqual(['{\n  "table": "users"\n}']);
});

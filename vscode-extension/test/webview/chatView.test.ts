import {
  clickButton,
  dispatchEvent,
  getPostedCommands,
  getTexts,
  pressKey,
  renderApp,
  sendEvents,
  sendMessage,
  sendState,
} from "../support/webview";
import { expect, test } from "vitest";
import { createAgentChunk, createTurnEnd, TURN_START } from "../support/events";
import { scrollIntoView } from "../support/webviewGlobals";

test("a double click on Retry posts one command", () => {
  renderApp();
  sendEvents(TURN_START, createTurnEnd({ error: { message: "HTTP 500" } }));

  clickButton("Retry", 1);
  clickButton("Retry", 2);

  expect(getPostedCommands("retryLastTurn")).toHaveLength(1);
});

test("an error hint's details are collapsed", () => {
  renderApp({
    errorHint: { summary: "", message: "Cause", details: "pip output", actions: ["retry"] },
  });

  expect(getTexts("[role=alert] details:not([open]) pre")).toEqual(["pip output"]);
});

test("the scroll position is kept when a turn starts, until the user sends a prompt", () => {
  renderApp();
  const scroller = document.querySelector("main")!;
  Object.defineProperties(scroller, {
    scrollHeight: { value: 1000 },
    clientHeight: { value: 100 },
  });
  for (const top of [900, 300]) {
    scroller.scrollTop = top;
    dispatchEvent(scroller, new Event("scroll"));
  }

  sendEvents(TURN_START, createAgentChunk("text"));
  expect(scroller.scrollTop).toBe(300);

  sendMessage({ type: "draft", text: "next" });
  sendMessage({ type: "focus" });
  pressKey("Enter");
  expect(getPostedCommands("sendPrompt")).toEqual([["next"]]);
  expect(scroller.scrollTop).toBe(1000);
});

test("the active tab is scrolled into view", () => {
  renderApp();

  for (const activeKey of ["a", "c"]) {
    const tabs = [..."abc"].map((key) => ({
      key,
      title: key,
      status: "idle" as const,
      isActive: key === activeKey,
    }));
    sendState({ tabs });
  }

  expect(scrollIntoView.mock.contexts.map((element) => element.textContent)).toEqual(["a", "c"]);
});

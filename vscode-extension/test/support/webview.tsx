// Renders the webview in jsdom, and drives it with the extension host's messages.
import { postMessage } from "./webviewGlobals";
import { render } from "preact";
import { act } from "preact/test-utils";
import { onTestFinished, vi } from "vitest";
import type { HostCommands, ViewState, WebviewMessage } from "../../src/shared/messages";
import type { ChatEvent } from "../../src/shared/transcript";
import { App, INITIAL_STATE } from "../../src/webview/App";

/** Renders the webview for the current test, with fake timers. */
export function renderApp(state: Partial<ViewState> = {}): void {
  vi.useFakeTimers();
  void act(() => render(<App />, document.body));
  sendState(state);
  onTestFinished(() => {
    void act(() => render(null, document.body));
    vi.useRealTimers();
  });
}

export function sendState(state: Partial<ViewState>): void {
  sendMessage({ type: "state", state: { ...INITIAL_STATE, status: "idle", ...state } });
}

export function sendEvents(...events: ChatEvent[]): void {
  sendMessage({ type: "events", events });
  advanceTime(10); // Ends the render throttle.
}

export function sendMessage(data: WebviewMessage): void {
  dispatchEvent(window, new MessageEvent("message", { data }));
}

export function dispatchEvent(target: EventTarget, event: Event): void {
  void act(() => void target.dispatchEvent(event));
}

export function advanceTime(milliseconds: number): void {
  void act(() => void vi.advanceTimersByTime(milliseconds));
}

/** Returns the arguments of each `name` command that the webview posted. */
export function getPostedCommands(name: keyof HostCommands): unknown[][] {
  return postMessage.mock.calls.flatMap(([[command, ...args]]) => (command === name ? [args] : []));
}

export function getTexts(selector: string): string[] {
  return [...document.querySelectorAll(selector)].map((element) => element.textContent);
}

/** Clicks the button labelled `text`. `clickCount` is 2 for the second click of a double click. */
export function clickButton(text: string, clickCount = 1): void {
  const button = [...document.querySelectorAll("button")].find(
    (element) => element.textContent === text || element.ariaLabel === text,
  );
  dispatchEvent(button!, new MouseEvent("click", { bubbles: true, detail: clickCount }));
}

/** Focuses the field labelled `label`, and replaces its text. */
export function fillField(label: string, text: string): void {
  const field = document.querySelector<HTMLInputElement>(`[aria-label="${label}"]`)!;
  field.focus();
  field.value = text;
  dispatchEvent(field, new Event("input", { bubbles: true }));
}

/** Sends a key press to the focused element. Returns whether its default action was prevented. */
export function pressKey(key: string, options: KeyboardEventInit = {}): boolean {
  const event = new KeyboardEvent("keydown", { key, bubbles: true, cancelable: true, ...options });
  dispatchEvent(document.activeElement!, event);
  return event.defaultPrevented;
}

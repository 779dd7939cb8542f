// Message passing between the webview and the extension host.
import { useLayoutEffect } from "preact/hooks";
import type { HostCommands, WebviewMessage } from "../shared/messages";

declare function acquireVsCodeApi(): {
  postMessage(message: unknown): void;
  setState(state: unknown): void;
};
const api = acquireVsCodeApi();

export function postToHost<Name extends keyof HostCommands>(
  name: Name,
  ...args: HostCommands[Name]
): void {
  api.postMessage([name, ...args]);
}

/** Records which chat an editor tab shows, so that the host can restore it after a reload. */
export function saveChatKey(chatKey: string): void {
  api.setState({ chatKey });
}

export function useHostMessages(listener: (message: WebviewMessage) => void): void {
  useLayoutEffect(() => {
    const handleMessage = (event: MessageEvent<WebviewMessage>) => listener(event.data);
    window.addEventListener("message", handleMessage);
    return () => window.removeEventListener("message", handleMessage);
  });
}

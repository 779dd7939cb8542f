// The globals that VS Code and Chromium provide to a webview, and jsdom does not.
import { vi } from "vitest";

export const postMessage = vi.fn<(message: unknown[]) => void>();
export const scrollIntoView = vi.fn<(this: Element) => void>();

vi.stubGlobal("acquireVsCodeApi", () => ({ postMessage, setState: vi.fn() }));
Element.prototype.scrollIntoView = scrollIntoView;

import { createHost } from "../support/fakeBroker";
import { expect, test, vi } from "vitest";
import type { Chat } from "../../src/host/chat";
import { registerChatNotifications } from "../../src/host/chatNotifications";
import type { ChatViewProvider } from "../../src/host/chatView";
import { registerStatusBar } from "../../src/host/statusBar";
import { createTurnEnd, PERMISSION_OPTIONS } from "../support/events";
import { commands, window } from "../support/vscode";

function createStatusBar() {
  const host = createHost({ title: "Cats" });
  const item = { text: "", command: "", show: vi.fn() };
  window.createStatusBarItem.mockReturnValue(item);
  const chatView = {
    isChatVisible: (chat: Chat) => chat === host.chatManager.active,
    reveal: (chat: Chat) => host.chatManager.select(chat),
  } as unknown as ChatViewProvider;
  registerStatusBar(host.chatManager, chatView);
  registerChatNotifications(host.chatManager, chatView);
  return { ...host, item };
}

test("the item names a setup error until a retry succeeds", async () => {
  const { fakeBroker, chat, item } = createStatusBar();
  fakeBroker.errors["session/new"] = { code: -32000, message: "No credentials" };

  await chat.open();
  expect(item.text).toBe("$(warning) Gemini: sign-in required");

  delete fakeBroker.errors["session/new"];
  await chat.retry();
  expect(item.text).toBe("$(sparkle) Gemini");
});

test("a finished turn notifies only if its chat is hidden and it was not cancelled", async () => {
  const { chatManager, chat } = createStatusBar();
  await chat.open();

  chat.handleEvent(createTurnEnd());
  chatManager.openChat();
  chat.handleEvent(createTurnEnd({ stopReason: "cancelled" }));
  expect(window.showInformationMessage).not.toHaveBeenCalled();

  chat.handleEvent(createTurnEnd());
  expect(window.showInformationMessage).toHaveBeenCalledOnce();
});

test("parallel requests in a hidden chat notify once, and the item selects that chat", async () => {
  const { chatManager, chat, item } = createStatusBar();
  await chat.open();
  chatManager.openChat();

  for (const toolCallId of ["1", "2"]) {
    const request = { sessionId: "s1", toolCall: { toolCallId }, options: PERMISSION_OPTIONS };
    void chat.requestPermission(request, new AbortController().signal);
  }
  expect(item.text).toBe("$(bell-dot) Gemini: needs permission");
  expect(window.showWarningMessage).toHaveBeenCalledOnce();
  expect(chatManager.active).not.toBe(chat);

  await new Map(commands.registerCommand.mock.calls).get(item.command)!();
  expect(chatManager.active).toBe(chat);
});

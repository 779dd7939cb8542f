import { createHost, MODE_OPTION, pollValue, sendPrompts, startTurn } from "../support/fakeBroker";
import { describe, expect, test } from "vitest";
import { createCommandCall, PERMISSION_OPTIONS } from "../support/events";
import { window } from "../support/vscode";

const UNAUTHORIZED = { code: -32000, message: "HTTP 401" };
const NOT_FOUND = { code: -32002, message: "Unknown session" };

describe("prompt queue", () => {
  test("submits one prompt at a time, in order", async () => {
    const { fakeBroker, chat } = await startTurn("second", "third");
    expect(fakeBroker.getPromptTexts()).toEqual(["first"]);

    fakeBroker.endTurn();

    await pollValue(() => chat.state.queuedPrompts).toMatchObject([{ text: "third" }]);
    expect(fakeBroker.getPromptTexts()).toEqual(["first", "second"]);
    expect(chat.draft).toBe("");
  });

  test("stops after a failed turn and restores the queued prompts to the draft", async () => {
    const { fakeBroker, chat } = await startTurn("second", "third");

    fakeBroker.endTurn({ error: UNAUTHORIZED });

    await pollValue(() => chat.draft).toBe("second\n\nthird");
    expect(chat.state.queuedPrompts).toEqual([]);
    expect(fakeBroker.getPromptTexts()).toEqual(["first"]);
  });

  test.each(["session/new", "session/prompt"])(
    "restores all prompts if %s fails",
    async (method) => {
      const { fakeBroker, chat } = createHost();
      fakeBroker.errors[method] = UNAUTHORIZED;

      sendPrompts(chat, "first", "second");

      await pollValue(() => chat.draft).toBe("first\n\nsecond");
      expect(chat.state.errorHint?.actions).toContain("setApiKey");
    },
  );

  test("a cancelled prompt is restored with its attachments, and the next one runs", async () => {
    const { fakeBroker, chat } = await startTurn();
    const image = { type: "image", mimeType: "image/png", data: "AA==" } as const;
    chat.send([{ type: "text", text: "second" }, image]);
    sendPrompts(chat, "third");

    chat.cancelQueuedPrompt(chat.state.queuedPrompts[0]!.id);
    fakeBroker.endTurn();

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first", "third"]);
    expect(chat).toMatchObject({ draft: "second", attachments: [{ block: image }] });
  });

  test("a prompt that is cancelled while the session opens is not sent", async () => {
    const { fakeBroker, chat } = createHost();
    sendPrompts(chat, "first", "second");

    chat.cancelQueuedPrompt(chat.state.queuedPrompts[0]!.id);

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["second"]);
    expect(chat.draft).toBe("first");
  });

  test("stop restores earlier prompts, and a prompt sent after it runs", async () => {
    const { fakeBroker, chat } = await startTurn("second");

    await chat.stop();
    sendPrompts(chat, "third");
    fakeBroker.endTurn({ stopReason: "cancelled" });

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first", "third"]);
    expect(chat.draft).toBe("second");
  });

  test("waits for another client's turn", async () => {
    const { fakeBroker, chat } = createHost();
    await chat.open();
    fakeBroker.send({ method: "_broker/turn", params: { sessionId: "s1", state: "started" } });
    await pollValue(() => chat.status).toBe("working");
    sendPrompts(chat, "first");
    await chat.setConfigOption("mode", "plan"); // A round trip, so that a prompt would have arrived.
    expect(fakeBroker.getPromptTexts()).toEqual([]);

    fakeBroker.send({ method: "_broker/turn", params: { sessionId: "s1", state: "ended" } });

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first"]);
  });

  test("queued prompts are persisted, and restored after a disconnect", async () => {
    const { fakeBroker, chat } = await startTurn("second");
    expect(chat.saved).toMatchObject({ sessionId: "s1", draft: "second", wasBusy: true });

    fakeBroker.disconnect();

    await pollValue(() => chat.draft).toBe("second");
  });

  test("repeated retries run the failed prompt once", async () => {
    const { fakeBroker, chat } = await startTurn();
    fakeBroker.endTurn({ error: UNAUTHORIZED });
    await pollValue(() => chat.status).toBe("idle");

    chat.retryLastTurn();
    chat.retryLastTurn();
    await pollValue(() => chat.status).toBe("working");
    chat.retryLastTurn();

    expect(fakeBroker.getPromptTexts()).toEqual(["first", "first"]);
    expect(chat.state.queuedPrompts).toEqual([]);
  });
});

test("parallel permission requests include the announced call and resolve separately", async () => {
  const { fakeBroker, chat } = await startTurn();
  for (const id of ["make", "pytest"]) {
    fakeBroker.send({
      method: "session/update",
      params: { sessionId: "s1", update: createCommandCall(id, id) },
    });
    const params = { sessionId: "s1", toolCall: { toolCallId: id }, options: PERMISSION_OPTIONS };
    fakeBroker.send({ id, method: "session/request_permission", params });
  }
  await pollValue(() => chat.state.permissionRequests).toMatchObject(
    ["make", "pytest"].map((command) => ({ toolCall: { rawInput: { command } } })),
  );

  chat.respondToPermission(chat.state.permissionRequests[0]!.id, "once");

  await pollValue(() => fakeBroker.received.filter(({ result }) => result)).toMatchObject([
    { id: "make", result: { outcome: { optionId: "once" } } },
  ]);
  expect(chat.state).toMatchObject({
    status: "waiting",
    permissionRequests: [{ toolCall: { title: "pytest" } }],
  });
});

describe("deleted session", () => {
  const DELETED_TURNS = [{ items: [{ update: { title: "The session “Cats” was deleted." } }] }];

  test("a notification clears the chat, and the next prompt creates a session", async () => {
    const { fakeBroker, chat } = await startTurn("second");
    chat.title = "Cats";

    fakeBroker.send({
      method: "_broker/session_closed",
      params: { sessionId: "s1", reason: "deleted" },
    });
    fakeBroker.endTurn({ stopReason: "cancelled" });

    await pollValue(() => chat.transcript.turns).toMatchObject(DELETED_TURNS);
    expect(chat).toMatchObject({ sessionId: undefined, draft: "second", status: "idle" });
    sendPrompts(chat, "third");
    await pollValue(() => fakeBroker.getMessages("session/prompt")[1]?.params?.sessionId).toBe(
      "s2",
    );
  });

  test("a failed load creates a session and keeps the draft", async () => {
    const { fakeBroker, chat } = createHost({ sessionId: "old", title: "Cats", draft: "draft" });
    fakeBroker.errors["session/load"] = NOT_FOUND;

    await chat.open();

    expect(chat).toMatchObject({
      sessionId: "s1",
      draft: "draft",
      transcript: { turns: DELETED_TURNS },
    });
  });

  test("a rejected prompt is restored to the draft", async () => {
    const { fakeBroker, chat } = createHost({ sessionId: "old", title: "Cats" });
    fakeBroker.errors["session/prompt"] = NOT_FOUND;

    sendPrompts(chat, "first");

    await pollValue(() => chat).toMatchObject({
      draft: "first",
      transcript: { turns: DELETED_TURNS },
    });
  });
});

describe("workspace roots", () => {
  const OTHER_EDITOR = { document: { uri: { fsPath: "/other/a.txt" } } };

  test("the first prompt runs in the active file's root, with the selected options", async () => {
    const { fakeBroker, chat } = createHost();
    await chat.open();
    const configOptions = [{ ...MODE_OPTION, currentValue: "plan" }];
    chat.handleEvent({ sessionUpdate: "config_option_update", configOptions });
    expect(chat.state.rootName).toBe("project");
    window.activeTextEditor = OTHER_EDITOR;
    expect(chat.state.rootName).toBe("other");

    sendPrompts(chat, "first");

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first"]);
    expect(fakeBroker.getMessages("session/close")).toMatchObject([
      { params: { sessionId: "s1" } },
    ]);
    expect(fakeBroker.getMessages("session/new")[1]?.params).toMatchObject({
      cwd: "/other",
      additionalDirectories: ["/project"],
    });
    expect(fakeBroker.received.slice(-2)).toMatchObject([
      { method: "session/set_config_option", params: { sessionId: "s2", value: "plan" } },
      { method: "session/prompt", params: { sessionId: "s2" } },
    ]);
  });

  test("a chat keeps its root after the first prompt", async () => {
    const { fakeBroker, chat } = await startTurn("second");
    window.activeTextEditor = OTHER_EDITOR;

    fakeBroker.endTurn();

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first", "second"]);
    expect(chat).toMatchObject({ sessionId: "s1", state: { rootName: "project" } });
  });
});

describe("chat manager", () => {
  test("a fork gets its own title", async () => {
    const { fakeBroker, chatManager } = createHost();

    await chatManager.fork("parent", "/project", "Cats");

    const expected = { sessionId: "s1", title: "Fork of Cats" };
    expect(fakeBroker.getMessages("session/set_title")).toMatchObject([{ params: expected }]);
    expect(chatManager.active).toMatchObject(expected);
  });

  test("an idle chat without a draft closes without confirmation", async () => {
    const { chatManager, chat } = createHost();

    await chatManager.confirmAndClose(chat.key);

    expect(chatManager.openChats).not.toContain(chat);
    expect(window.showWarningMessage).not.toHaveBeenCalled();
  });

  test("a chat with a draft stays open unless closing is confirmed", async () => {
    const { chatManager, chat } = createHost({ draft: "draft" });

    await chatManager.confirmAndClose(chat.key);

    expect(chatManager.openChats).toEqual([chat]);
  });

  test("closing a working chat cancels its turn after confirmation", async () => {
    const { fakeBroker, chatManager, chat } = await startTurn();
    window.showWarningMessage.mockResolvedValue("Close Chat");

    await chatManager.confirmAndClose(chat.key);

    expect(window.showWarningMessage).toHaveBeenCalledOnce();
    await pollValue(() => fakeBroker.getMessages("session/cancel")).toHaveLength(1);
  });
});

describe("steering", () => {
  const PROMPT = [{ type: "text" as const, text: "second" }];

  test("a queued prompt steers the running turn, and is not sent again", async () => {
    const { fakeBroker, chat } = await startTurn("second", "third");

    await chat.steer(chat.takeQueuedPrompt(chat.state.queuedPrompts[0]!.id)!);
    fakeBroker.endTurn();

    await pollValue(() => fakeBroker.getPromptTexts()).toEqual(["first", "third"]);
    expect(fakeBroker.getMessages("_session/steering")).toMatchObject([
      { params: { prompt: PROMPT } },
    ]);
  });

  test("a prompt that arrives after the turn's end is queued", async () => {
    const { fakeBroker, chat } = await startTurn();
    fakeBroker.errors["_session/steering"] = { code: -32602, message: "No turn is running." };

    await chat.steer(PROMPT);

    expect(chat.state.queuedPrompts).toMatchObject([{ text: "second" }]);
  });

  test("any other failure restores the prompt to the draft", async () => {
    const { fakeBroker, chat } = await startTurn();
    fakeBroker.errors["_session/steering"] = { code: -32601, message: "Unknown method" };

    await expect(chat.steer(PROMPT)).rejects.toThrow("Unknown method");

    expect(chat.draft).toBe("second");
  });
});

test("a command that the broker serves without a turn leaves the queue", async () => {
  const { fakeBroker, chat } = createHost();
  fakeBroker.results["session/prompt"] = { stopReason: "end_turn" };

  sendPrompts(chat, "/diff", "/diff");

  await pollValue(() => chat.state.queuedPrompts).toEqual([]);
  expect(fakeBroker.getPromptTexts()).toHaveLength(2);
  expect(chat.draft).toBe("");
});

test("a question is answered once, and a withdrawn one is removed", async () => {
  const { fakeBroker, chat } = await startTurn();
  const params = { sessionId: "s1", mode: "form", message: "Which?", requestedSchema: {} };
  for (const id of ["a", "b"]) fakeBroker.send({ id, method: "elicitation/create", params });
  await pollValue(() => chat.state.questions).toHaveLength(2);
  expect(chat.status).toBe("waiting");

  for (const action of ["accept", "decline"])
    chat.respondToQuestion(chat.state.questions[0]!.id, { action });
  fakeBroker.send({ method: "$/cancel_request", params: { requestId: "b" } });

  await pollValue(() => chat.status).toBe("working");
  await pollValue(() => fakeBroker.received.filter(({ result }) => result)).toMatchObject([
    { id: "a", result: { action: "accept" } },
  ]);
});

describe("editor tabs", () => {
  test("moving the only chat leaves a new one in the side bar", () => {
    const { chatManager, chat } = createHost();

    chatManager.moveToEditor(chat);
    chatManager.select(chat);

    expect(chatManager.openChats).toEqual([chat, chatManager.active]);
    expect(chatManager.sideBarChats).toEqual([chatManager.active]);
  });

  test.each([
    ["", false],
    ["draft", true],
  ])("closing a tab with the draft %j moves its chat to the side bar: %s", (draft, isMoved) => {
    const { chatManager, chat } = createHost({ draft });
    chatManager.moveToEditor(chat);

    chatManager.handleEditorClosed(chat);

    expect(chatManager.active === chat).toBe(isMoved);
    expect(chatManager.openChats.includes(chat)).toBe(isMoved);
  });
});

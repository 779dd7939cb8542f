import { pollValue, startTurn } from "../support/fakeBroker";
import { describe, expect, test } from "vitest";
import { editPrompt, rewindChat } from "../../src/host/rewind";
import { window } from "../support/vscode";

const TARGET = { turnId: "t0", path: "/project/a.txt" };
const FILE = { path: TARGET.path, isReverted: false, hunks: [{ id: "1" }, { id: "2" }] };
const IMAGE = { type: "image", mimeType: "image/png", data: "AA==" };

async function createEndedTurn() {
  const host = await startTurn();
  host.fakeBroker.endTurn();
  await pollValue(() => host.chat.status).toBe("idle");
  Object.assign(host.fakeBroker.results, {
    "_broker/changes": { files: [FILE], warnings: [] },
    "_broker/revert": { revertId: "r1" },
    "_broker/rewind": {
      turnCount: 1,
      paths: [FILE.path],
      warnings: [],
      prompt: [{ type: "text", text: "first" }, IMAGE],
    },
  });
  await host.chat.changes.loadTurn("t0");
  return { ...host, getReview: () => host.chat.state.changesByTurn.t0?.files[0]?.review };
}

describe("review", () => {
  test("repeated reverts send one request, which can be undone", async () => {
    const { fakeBroker, chat, getReview } = await createEndedTurn();

    await Promise.all([1, 2].map(() => chat.changes.applyAction("revert", TARGET)));
    fakeBroker.results["_broker/changes"] = {
      files: [{ ...FILE, isReverted: true }],
      warnings: [],
    };
    fakeBroker.send({ method: "_broker/changes_updated", params: { sessionId: "s1" } });
    await pollValue(getReview).toEqual({ decision: "reverted", actions: ["undo"] });
    await chat.changes.applyAction("undo", TARGET);

    expect(fakeBroker.getMessages("_broker/revert")).toMatchObject([
      { params: TARGET },
      { params: { undo: "r1" } },
    ]);
  });

  test("a conflict is reported and leaves the file undecided", async () => {
    const { fakeBroker, chat, getReview } = await createEndedTurn();
    fakeBroker.errors["_broker/revert"] = { code: -32602, message: "Conflict in a.txt" };

    await expect(chat.changes.applyAction("revert", TARGET)).rejects.toThrow("a.txt");

    expect(getReview()).toEqual({ actions: ["keep", "revert"] });
  });

  test("a file is kept once all its hunks are", async () => {
    const { chat, getReview } = await createEndedTurn();

    await chat.changes.applyAction("keep", { ...TARGET, hunkId: "1" });
    expect(getReview()?.decision).toBeUndefined();
    await chat.changes.applyAction("keep", { ...TARGET, hunkId: "2" });

    expect(getReview()?.decision).toBe("kept");
  });
});

describe("rewind", () => {
  test("another client's rewind removes the turn and its changes", async () => {
    const { fakeBroker, chat } = await createEndedTurn();

    fakeBroker.sendUpdate({ sessionUpdate: "_broker/rewound", turnId: "t0", index: 0 });

    await pollValue(() => chat.transcript.turns).toEqual([]);
    expect(chat.state.changesByTurn).toEqual({});
  });

  test("repeated requests show one preview, and dismissing it changes nothing", async () => {
    const { fakeBroker, chatManager, chat } = await createEndedTurn();

    await Promise.all([1, 2].map(() => rewindChat(chatManager, chat, "t0")));

    expect(window.showWarningMessage.mock.calls[0]?.[1]).toHaveProperty(
      "detail",
      expect.stringContaining("restores a.txt"),
    );
    expect(fakeBroker.getMessages("_broker/rewind")).toMatchObject([{ params: { dryRun: true } }]);
  });

  test("an edited prompt is sent after the rewind, with the original attachments", async () => {
    const { fakeBroker, chat } = await createEndedTurn();
    window.showWarningMessage.mockResolvedValue({ scope: "conversation" });

    await editPrompt(chat, "t0", "edited");

    await pollValue(() => fakeBroker.received.slice(-2)).toMatchObject([
      { method: "_broker/rewind", params: { turnId: "t0", scope: "conversation" } },
      { method: "session/prompt", params: { prompt: [{ text: "edited" }, IMAGE] } },
    ]);
  });

  test("a fork from a prompt has that prompt as its draft", async () => {
    const { fakeBroker, chatManager, chat } = await createEndedTurn();

    await chatManager.forkFromTurn(chat, "t0");

    expect(fakeBroker.getMessages("session/fork")[0]?.params?._meta?.broker).toEqual({
      beforeTurnId: "t0",
    });
    expect(chatManager.active).toMatchObject({ sessionId: "s2", draft: "first" });
  });
});

import { pollValue, startTurn } from "../support/fakeBroker";
import { expect, test } from "vitest";
import type { Chat } from "../../src/host/chat";
import { getContentText } from "../../src/shared/toolCalls";
import { getToolCalls } from "../../src/shared/turns";
import { createCallUpdate, createCommandCall, createOutput } from "../support/events";

const TERMINAL_CONTENT = [{ type: "terminal" as const, terminalId: "1" }];

function createDelta(toolCallId: string, data: string) {
  const _meta = { terminal_output: { terminal_id: toolCallId, data } };
  return createCallUpdate(toolCallId, { content: TERMINAL_CONTENT, _meta });
}

function getOutputs(chat: Chat): string[] {
  return getToolCalls(chat.transcript.turns[0]!).map(getContentText);
}

test("output deltas accumulate per call, up to a limit, and remain after the exit", async () => {
  const { fakeBroker, chat } = await startTurn();

  for (const update of [
    createCommandCall("1", "make"),
    createDelta("1", "\x1b[3"),
    createDelta("2", "x".repeat(30_000)),
    createDelta("1", "1ma"),
    createDelta("2", "end"),
    createCallUpdate("1", { status: "failed", content: TERMINAL_CONTENT }),
  ])
    fakeBroker.sendUpdate(update);

  await pollValue(() => getToolCalls(chat.transcript.turns[0]!)[0]?.status).toBe("failed");
  expect(getOutputs(chat)).toEqual(["\x1b[31ma", `…${"x".repeat(19_997)}end`]);
});

test("a final text replaces the streamed output", async () => {
  const { fakeBroker, chat } = await startTurn();

  fakeBroker.sendUpdate(createDelta("1", "Listening"));
  fakeBroker.sendUpdate(
    createCallUpdate("1", { status: "completed", content: createOutput("In the background") }),
  );

  await pollValue(() => getOutputs(chat)).toEqual(["In the background"]);
});

test("stopping a command keeps the queue, and is no error if the command has ended", async () => {
  const { fakeBroker, chat } = await startTurn("second");
  fakeBroker.errors["_gemini/cancel_tool_call"] = { code: -32602, message: "Not running" };

  await chat.cancelToolCall("1");

  expect(fakeBroker.received.at(-1)?.params).toEqual({ sessionId: "s1", toolCallId: "1" });
  expect(chat.state.queuedPrompts).toMatchObject([{ text: "second" }]);
});

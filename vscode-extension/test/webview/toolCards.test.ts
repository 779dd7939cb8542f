import { expect, test } from "vitest";
import {
  createCallUpdate,
  createCommandCall,
  createNotice,
  createOutput,
  createTurnEnd,
  TURN_START,
} from "../support/events";
import {
  advanceTime,
  clickButton,
  dispatchEvent,
  getPostedCommands,
  getTexts,
  renderApp,
  sendEvents,
} from "../support/webview";

const OUTPUT_LINES = Array.from({ length: 20 }, (_, index) => `line ${index}`);

function expandCard(): void {
  const details = document.querySelector("details")!;
  details.open = true;
  dispatchEvent(details, new Event("toggle"));
}

test("each of two running commands shows its latest output without a click", () => {
  renderApp();
  sendEvents(TURN_START, createCommandCall("1", "make"), createCommandCall("2", "pytest"));
  sendEvents(createCallUpdate("1", { content: createOutput("a\n") }));
  expect(getTexts(".output")).toEqual(["a"]);

  sendEvents(
    createCallUpdate("2", { content: createOutput("x\n") }),
    createCallUpdate("1", { content: createOutput("a\nb\n") }),
  );

  expect(getTexts(".in_progress .command")).toEqual(["make", "pytest"]);
  expect(getTexts(".output")).toEqual(["a\nb", "x"]);
});

test("a failed command shows its exit code and last lines, and all output when expanded", () => {
  renderApp();
  sendEvents(
    createCommandCall("1", "make"),
    createCallUpdate("1", { content: createOutput(OUTPUT_LINES.join("\n")) }),
    createCallUpdate("1", { status: "failed", rawOutput: { exitCode: 2 } }),
  );
  expect(getTexts(".failed .result")).toEqual(["exit 2"]);
  expect(getTexts(".output")).toEqual([OUTPUT_LINES.slice(-6).join("\n")]);

  expandCard();

  expect(getTexts(".output")).toEqual([OUTPUT_LINES.join("\n")]);
});

test("a running command shows its elapsed time", () => {
  renderApp();
  sendEvents(
    createCommandCall("1", "make"),
    createCallUpdate("1", { _meta: { startTime: Date.now() } }),
  );

  advanceTime(65_000);

  expect(getTexts(".result")).toEqual(["1m 5s"]);
});

test("a subagent's calls are nested in its card", () => {
  renderApp();
  const _meta = { broker: { parentToolCallId: "agent" } };
  sendEvents(
    createCallUpdate("agent", { title: "Investigate" }),
    createCallUpdate("step", { title: "a.txt", _meta }),
  );
  expect(getTexts(".tool .result")).toEqual(["1 step"]);
  expect(getTexts(".tool .grow")).toEqual(["Investigate"]);

  expandCard();

  expect(getTexts(".tool .tool .grow")).toEqual(["a.txt"]);
});

test("a successful command collapses its output", () => {
  renderApp();
  sendEvents(
    createCommandCall("1", "make"),
    createCallUpdate("1", { content: createOutput("ok") }),
  );

  sendEvents(createCallUpdate("1", { status: "completed", rawOutput: { exitCode: 0 } }));

  expect(getTexts(".completed .result")).toEqual(["exit 0"]);
  expect(getTexts(".output")).toEqual([]);
});

test.each([
  ["denied", "Denied by policy"],
  ["rejected", "Rejected"],
  ["cancelled", "Cancelled"],
])("a %s call is distinct from a failure", (reason, label) => {
  renderApp();
  sendEvents(
    createCommandCall("1", "git push"),
    createCallUpdate("1", { status: "failed", _meta: { broker: { [reason]: true } } }),
  );

  expect(getTexts(`.${reason} .result`)).toEqual([label]);
  expect(getTexts(".failed")).toEqual([]);
});

test.each([
  ["colours", "\x1b[1;31mFAIL\x1b[0m a", "FAIL a"],
  ["hyperlinks", "\x1b]8;;file:///a\x07a\x1b]8;;\x1b\\", "a"],
  ["carriage returns", "10%\r90%\r\ndone\r\n", "90%\ndone"],
  ["cursor and charset sequences", "\x1b[2K\x1b(Ba\x1b[1Gb\x1b[3", "ab"],
  ["a coloured progress line", "\x1b[32m10%\x1b[0m\r\x1b[32m90\x1b[0m%\r", "90%"],
  ["HTML", "\x1b[31m<b>a</b>", "<b>a</b>"],
  ["a 1 MB line", "x".repeat(2 ** 20), `…${"x".repeat(20_000)}`],
])("output with %s is shown as text", (_name, output, expected) => {
  renderApp();
  sendEvents(
    createCommandCall("1", "make"),
    createCallUpdate("1", { content: createOutput(output) }),
  );

  expect(getTexts(".output")).toEqual([expected]);
});

test("SGR sequences select theme colours, also from before the first shown line", () => {
  renderApp();
  const output = `\x1b[1;91m${"\n".repeat(10)}a\x1b[mb\x1b[38;5;21;42mc\x1b[0;38;2;1;2;3md`;
  sendEvents(
    createCommandCall("1", "make"),
    createCallUpdate("1", { content: createOutput(output) }),
  );

  const spans = [...document.querySelectorAll<HTMLElement>(".output span span")];
  expect(
    spans.map(({ textContent, className, style }) => [
      textContent,
      className,
      style.color,
      style.backgroundColor,
    ]),
  ).toEqual([
    ["a", "ansi-bold", "var(--vscode-terminal-ansiBrightRed)", ""],
    ["c", "", "rgb(0, 0, 255)", "var(--vscode-terminal-ansiGreen)"],
    ["d", "", "rgb(1, 2, 3)", ""],
  ]);
});

test("only a command with canCancel has a stop button, which does not cancel the turn", () => {
  renderApp();
  sendEvents(createCommandCall("1", "make"), createCommandCall("2", "pytest"));
  sendEvents(createCallUpdate("2", { _meta: { broker: { canCancel: true } } }));

  clickButton("Stop this command");
  clickButton("Stop this command", 2);

  expect(getPostedCommands("cancelToolCall")).toEqual([["2"]]);
  expect(getPostedCommands("cancelTurn")).toEqual([]);
});

test("a command that a signal ended names the signal", () => {
  renderApp();
  const _meta = { terminal_exit: { exit_code: null, signal: "9" } };
  sendEvents(createCommandCall("1", "make"), createCallUpdate("1", { status: "failed", _meta }));

  expect(getTexts(".failed .result")).toEqual(["signal 9"]);
});

test("a retry notice replaces the previous one", () => {
  renderApp();
  sendEvents(TURN_START, createNotice("Attempt 1", "retry"));
  sendEvents(createNotice("Attempt 2", "retry"));

  expect(getTexts(".notice strong")).toEqual(["Attempt 2"]);
});

test("cards show paths relative to the working directory", () => {
  renderApp({ cwd: "/project" });
  const paths = ["/project/src/a/index.txt", "/project/src/b/index.txt", "/project2/index.txt"];
  sendEvents(
    ...paths.map((path) =>
      createCallUpdate(path, {
        status: "completed",
        content: [{ type: "diff", path, newText: "a" }],
      }),
    ),
    createTurnEnd(),
  );

  const expected = ["src/a/index.txt", "src/b/index.txt", "/project2/index.txt"];
  expect(getTexts(".tool summary .grow")).toEqual(expected);
});

import { RequestError } from "@agentclientprotocol/sdk";
import { expect, test } from "vitest";
import { createInstallError, getErrorHint, SetupError } from "../../src/host/errorHints";
import { runAndReportErrors } from "../../src/host/notifications";
import { window } from "../support/vscode";

test.each([
  [new RequestError(-32000, "No credentials"), ["setApiKey", "signIn"]],
  [new RequestError(-32603, "No Node.js", { missing: "node" }), ["installNode", "retry"]],
  [new RequestError(-32603, "In use", { pid: 1, canFork: true }), ["fork", "retry"]],
  [new RequestError(-32603, "Internal error"), ["retry"]],
  [
    new SetupError({ summary: "", message: "No directory", actions: ["openFolder"] }),
    ["openFolder"],
  ],
  [new Error("Connection closed"), ["retry"]],
  ["Not an Error", ["retry"]],
])("%s offers %j", (error, actions) => {
  expect(getErrorHint(error).actions).toEqual(actions);
});

test("an error notification contains no command link", async () => {
  await runAndReportErrors(() => Promise.reject(new Error("[a](command:quit)")));

  expect(window.showErrorMessage).toHaveBeenCalledExactlyOnceWith("[a] (command:quit)");
});

test.each([
  [
    { stderr: "WARNING: Retrying\nERROR: Could not find anyio\nERROR: No matching distribution\n" },
    "No matching distribution",
  ],
  [
    {
      stdout: "The environment was not created because\nensurepip is missing.  On Debian, run apt.",
    },
    "The environment was not created because ensurepip is missing.",
  ],
])("an installation error leads with its cause and keeps the output: %j", (output, cause) => {
  const error = Object.assign(new Error("Command failed: python -m pip install"), output);

  expect(getErrorHint(createInstallError(error))).toMatchObject({
    message: `Cannot install the broker: ${cause}`,
    details: Object.values(output).join("").trim(),
  });
});

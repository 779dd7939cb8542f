import { createHost, pollValue } from "../support/fakeBroker";
import { expect, test } from "vitest";
import { createAgentChat } from "../../src/host/agentPicker";
import { GEMINI_AGENT } from "../../src/shared/agents";
import { OTHER_AGENT } from "../support/events";
import { window } from "../support/vscode";

test("a chat with a chosen agent starts only that agent, and shows its sign-in error", async () => {
  const { fakeBroker, client, chatManager } = createHost();
  fakeBroker.results["_broker/agents"] = { agents: [GEMINI_AGENT, OTHER_AGENT], default: "gemini" };
  fakeBroker.errors["session/new"] = { code: -32000, message: "Run claude /login" };
  window.showQuickPick.mockImplementation((items: object[]) => items[1]);

  const chat = await createAgentChat(client, chatManager);
  await chat?.open();

  expect(fakeBroker.getMessages("session/new")).toMatchObject([
    { params: { configOptions: [{ configId: "agent", value: "claude" }] } },
  ]);
  expect(chat?.state.errorHint).toMatchObject({ message: "Run claude /login", actions: ["retry"] });
});

test("a change of the agent discards the previous agent's commands", async () => {
  const { fakeBroker, chat } = createHost();
  await chat.open();
  const availableCommands = [{ name: "about", description: "" }];
  fakeBroker.sendUpdate({ sessionUpdate: "available_commands_update", availableCommands });
  await pollValue(() => chat.state.commands).toHaveLength(1);

  const params = { sessionId: "s1", agent: OTHER_AGENT };
  fakeBroker.send({ method: "_broker/agent_changed", params });

  await pollValue(() => chat.state).toMatchObject({ agent: OTHER_AGENT, commands: [] });
  expect(chat.saved.agent).toEqual(OTHER_AGENT);
});

test("a loaded session has its stored agent", async () => {
  const { fakeBroker, chat } = createHost({ sessionId: "s1" });
  fakeBroker.results["session/load"] = { _meta: { broker: { agent: OTHER_AGENT } } };

  await chat.open();

  expect(chat.state.agent).toEqual(OTHER_AGENT);
});

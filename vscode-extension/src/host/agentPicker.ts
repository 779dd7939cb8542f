// Lets the user choose an agent before any has started.
import * as vscode from "vscode";
import type { Agent } from "../shared/agents";
import type { BrokerClient } from "./brokerClient";
import type { Chat } from "./chat";
import type { ChatManager } from "./chatManager";

/** Opens a chat with the chosen agent. Returns undefined if the user cancels. */
export async function createAgentChat(
  broker: BrokerClient,
  chatManager: ChatManager,
): Promise<Chat | undefined> {
  const connection = await broker.getAgent();
  const list = await connection.request<{ agents: Agent[]; default: string }>("_broker/agents", {});
  const items = list.agents.map((agent) => ({
    agent,
    label: agent.title,
    description: agent.name === list.default ? "default" : undefined,
  }));
  const item = await vscode.window.showQuickPick(items, { title: "New chat with an agent" });
  return item && chatManager.openChat({ agent: item.agent });
}

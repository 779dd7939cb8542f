// Lists a session's MCP servers.
import * as vscode from "vscode";
import { isGemini } from "../shared/agents";
import { formatCount } from "../shared/content";
import type { Chat } from "./chat";

interface McpServer {
  name: string;
  status: string;
  tools: string[];
}

const STATUS_ICONS: Record<string, string> = { connected: "pass", connecting: "loading~spin" };

export async function showMcpServers(chat: Chat): Promise<void> {
  await chat.requireOpen();
  const { agent } = chat.state;
  if (!isGemini(agent)) throw new Error(`${agent.title} does not report its MCP servers.`);
  const { servers } = await chat.sendRequest<{ servers: McpServer[] }>("_gemini/mcp_servers");
  if (!servers.length)
    return void vscode.window.showInformationMessage("This chat has no MCP servers.");
  const items = servers.map(({ name, status, tools }) => ({
    label: name,
    iconPath: new vscode.ThemeIcon(STATUS_ICONS[status] ?? "error"),
    description: `${status} · ${formatCount(tools.length, "tool")}`,
    detail: tools.join(", "),
  }));
  await vscode.window.showQuickPick(items, { title: "MCP servers", matchOnDetail: true });
}

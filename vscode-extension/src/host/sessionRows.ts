// Creates the tree items for live and stored sessions.
import type * as acp from "@agentclientprotocol/sdk";
import * as path from "node:path";
import * as vscode from "vscode";
import { getSessionAgent, isGemini } from "../shared/agents";
import type { LiveSession } from "./brokerClient";

export interface SessionRow extends vscode.TreeItem {
  sessionId: string;
  cwd: string;
  title?: string;
  /** The program that runs the session, if that is not the broker. */
  externalTool?: string;
}

const STATE_ICONS: Record<string, string> = { working: "loading~spin", waiting: "bell-dot" };
const AGE_UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
] as const;

export function createLiveRow(session: LiveSession): SessionRow {
  const state = session.state === "unknown" ? session.tool : session.state;
  const agentSuffix = session.broker_pid && session.tool !== "gemini" ? ` · ${session.tool}` : "";
  const label =
    session.title ?? (session.broker_pid ? "New chat" : `${session.tool} in a terminal`);
  return {
    id: `live ${session.session_id} ${session.pid}`,
    label,
    description: `${state}${agentSuffix} · pid ${session.pid} · ${path.basename(session.work_dir)}`,
    tooltip: `${label}\n${session.work_dir}\n${session.session_id}`,
    iconPath: new vscode.ThemeIcon(
      STATE_ICONS[session.state] ?? (session.broker_pid ? "comment" : "terminal"),
    ),
    contextValue: session.broker_pid || session.tool === "gemini" ? "live" : "external",
    sessionId: session.session_id,
    cwd: session.work_dir,
    title: session.title ?? undefined,
    externalTool: session.broker_pid ? undefined : session.tool,
  };
}

export function createStoredRow(session: acp.SessionInfo): SessionRow {
  const { sessionId, cwd, title, updatedAt } = session;
  const agent = getSessionAgent(session);
  const agentSuffix = isGemini(agent) ? "" : ` · ${agent.title}`;
  const elapsedMs = Date.now() - Date.parse(updatedAt ?? "");
  const [unit, unitMs] = AGE_UNITS.find(([, unitMs]) => elapsedMs >= unitMs) ?? [];
  return {
    id: sessionId,
    label: title ?? "",
    description: `${unitMs ? `${Math.floor(elapsedMs / unitMs)}${unit} ago` : "now"}${agentSuffix} · ${path.basename(cwd)}`,
    tooltip: `${title}\n${cwd}\n${sessionId}`,
    iconPath: new vscode.ThemeIcon("history"),
    contextValue: "stored",
    sessionId,
    cwd,
    title: title ?? undefined,
  };
}

export function createMessageRow(message: string): vscode.TreeItem {
  return { label: "", description: message, tooltip: message };
}

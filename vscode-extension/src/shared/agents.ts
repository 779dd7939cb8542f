// The agent that serves a session.
import { getBrokerMeta } from "./content";

export interface Agent {
  name: string;
  title: string;
  /** Whether the agent can remove turns from its history. */
  supportsRewind: boolean;
}

export const AGENT_OPTION_ID = "agent";
export const GEMINI_AGENT: Agent = { name: "gemini", title: "Gemini", supportsRewind: true };

/** Returns the agent of an opened or listed session. */
export function getSessionAgent(session: { _meta?: Record<string, unknown> | null }): Agent {
  return normalizeAgent(getBrokerMeta(session).agent as Agent | undefined);
}

/** Returns `agent`. Gemini, which is the default, gets the short title that the extension uses. */
export function normalizeAgent(agent = GEMINI_AGENT): Agent {
  return isGemini(agent) ? GEMINI_AGENT : agent;
}

export function isGemini({ name }: Agent): boolean {
  return name === GEMINI_AGENT.name;
}

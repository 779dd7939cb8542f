import { createContext } from "preact";
import { GEMINI_AGENT } from "../shared/agents";

/** The agent of the active chat. */
export const AgentContext = createContext(GEMINI_AGENT);

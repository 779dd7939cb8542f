import { useLayoutEffect, useState } from "preact/hooks";
import { GEMINI_AGENT } from "../shared/agents";
import type { ViewState } from "../shared/messages";
import { AgentContext } from "./agent";
import { ChangesContext } from "./ChangesCard";
import { Composer } from "./Composer";
import { postToHost, saveChatKey, useHostMessages } from "./host";
import { CwdContext } from "./paths";
import { Tabs } from "./Tabs";
import { TranscriptView } from "./TranscriptView";

export const INITIAL_STATE: ViewState = {
  agent: GEMINI_AGENT,
  status: "connecting",
  options: [],
  commands: [],
  queuedPrompts: [],
  permissionRequests: [],
  questions: [],
  changesByTurn: {},
  attachments: [],
  tabs: [],
  promptHistory: [],
};

export function App() {
  const [state, setState] = useState(INITIAL_STATE);
  const [sentCount, setSentCount] = useState(0);
  useHostMessages((message) => {
    if (message.type === "state") setState(message.state);
    if (message.type === "reset") saveChatKey(message.chatKey);
  });
  useLayoutEffect(() => postToHost("ready"), []);
  return (
    <CwdContext.Provider value={state.cwd}>
      {state.tabs.length > 1 && <Tabs tabs={state.tabs} />}
      <ChangesContext.Provider value={state.changesByTurn}>
        <AgentContext.Provider value={state.agent}>
          <TranscriptView state={state} sentCount={sentCount} />
        </AgentContext.Provider>
      </ChangesContext.Provider>
      <Composer state={state} onSend={() => setSentCount(sentCount + 1)} />
    </CwdContext.Provider>
  );
}

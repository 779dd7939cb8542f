import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import type { PanelState } from "../shared/messages";
import { Composer } from "./Composer";
import { tell, useMessages } from "./host";
import { Transcript } from "./Transcript";
import { Icon, IconButton } from "./widgets";

const STARTING: PanelState = {
  activity: "connecting",
  options: [],
  commands: [],
  queued: [],
  questions: [],
  attachments: [],
  tabs: [],
  promptHistory: [],
};
const TAB_ICONS: Record<string, string> = { working: "loading", waiting: "bell-dot" };

function App() {
  const [state, setState] = useState(STARTING);
  useMessages((message) => message.type === "state" && setState(message.state));
  useLayoutEffect(() => tell("ready"), []);
  return (
    <>
      {state.tabs.length > 1 && <Tabs tabs={state.tabs} />}
      <Transcript state={state} />
      <Composer state={state} />
    </>
  );
}

function Tabs({ tabs }: Pick<PanelState, "tabs">) {
  return (
    <nav aria-label="Open chats">
      {tabs.map(({ key, title, activity, isActive }) => (
        <div class={`row tab ${isActive ? "active" : ""}`} key={key}>
          {TAB_ICONS[activity] && <Icon name={TAB_ICONS[activity]} />}
          <button
            class="grow"
            aria-current={isActive}
            title={title}
            onClick={() => tell("select", key)}
          >
            {title}
          </button>
          <IconButton icon="close" label={`Close ${title}`} onClick={() => tell("close", key)} />
        </div>
      ))}
    </nav>
  );
}

render(<App />, document.body);

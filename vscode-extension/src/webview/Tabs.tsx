import { useLayoutEffect, useRef } from "preact/hooks";
import type { ViewState } from "../shared/messages";
import { postToHost } from "./host";
import { Icon, IconButton } from "./widgets";

const TAB_ICONS: Record<string, string> = { working: "loading", waiting: "bell-dot" };

export function Tabs({ tabs }: Pick<ViewState, "tabs">) {
  const nav = useRef<HTMLElement>(null);
  const activeKey = tabs.find((tab) => tab.isActive)?.key;
  useLayoutEffect(() => {
    const revealActiveTab = () =>
      nav.current
        ?.querySelector(".active")
        ?.scrollIntoView({ block: "nearest", inline: "nearest" });
    revealActiveTab();
    window.addEventListener("resize", revealActiveTab);
    return () => window.removeEventListener("resize", revealActiveTab);
  }, [activeKey, tabs.length]);
  return (
    <nav ref={nav} aria-label="Open chats">
      {tabs.map(({ key, title, status, isActive }) => (
        <div class={`row tab ${isActive ? "active" : ""}`} key={key}>
          {TAB_ICONS[status] && <Icon name={TAB_ICONS[status]} />}
          <button
            class="grow"
            aria-current={isActive}
            title={title}
            onClick={() => postToHost("selectChat", key)}
          >
            {title}
          </button>
          <IconButton
            icon="close"
            label={`Close ${title}`}
            onClick={() => postToHost("closeChat", key)}
          />
        </div>
      ))}
    </nav>
  );
}

import type * as acp from "@agentclientprotocol/sdk";
import { memo } from "preact/compat";
import { useContext } from "preact/hooks";
import { isGemini } from "../shared/agents";
import { getMessageText } from "../shared/content";
import { AUTH_REQUIRED_CODE } from "../shared/messages";
import type { Turn, TurnEnd, TurnItem } from "../shared/transcript";
import { getPrompt, getToolCalls, getVisibleItems, groupSubagentCalls } from "../shared/turns";
import { AgentContext } from "./agent";
import { ChangesCard } from "./ChangesCard";
import { Compaction } from "./Compaction";
import { postToHost } from "./host";
import { Markdown } from "./Markdown";
import { EditablePrompt, Prompt } from "./Prompt";
import { TodoList } from "./TodoList";
import { ToolCard } from "./ToolCard";
import { Icon, ignoreRepeatedClick, RecoveryButtons } from "./widgets";

const STOP_REASON_TEXTS: Record<string, string> = {
  cancelled: "Stopped.",
  refusal: "The model declined to answer.",
  max_tokens: "The reply reached its length limit.",
  max_turn_requests: "The turn reached its limit of steps.",
};

export const TurnView = memo(({ turn, isLast }: { turn: Turn; isLast: boolean }) => {
  const turnId = turn.start?.turnId;
  const prompt = getPrompt(turn);
  const subagentCalls = groupSubagentCalls(turn);

  function renderItem(item: TurnItem, index: number) {
    if (item.type === "message" && item.content === prompt && turnId)
      return <EditablePrompt key={index} prompt={prompt} turnId={turnId} />;
    if (item.type === "update" && item.update.sessionUpdate === "compaction_update")
      return <Compaction key={index} update={item.update} hasTurnEnded={Boolean(turn.end)} />;
    const steps = item.type === "tool_call" ? subagentCalls.get(item.call.toolCallId) : undefined;
    return <ItemView key={index} item={item} steps={steps} />;
  }

  return (
    <article class="turn">
      {getVisibleItems(turn).map(renderItem)}
      {turnId && turn.end && getToolCalls(turn).length > 0 && <ChangesCard turnId={turnId} />}
      {turn.end && (
        <TurnResult end={turn.end} retry={isLast ? () => postToHost("retryLastTurn") : undefined} />
      )}
    </article>
  );
});

function Thought({ text }: { text: string }) {
  const lastHeading = [...text.matchAll(/\*\*(.+?)\*\*/g)].at(-1)?.[1];
  return (
    <details class="thought">
      <summary class="row muted">
        <Icon name="lightbulb" />
        <span class="grow">{lastHeading ?? "Thinking"}</span>
      </summary>
      <Markdown text={text} />
    </details>
  );
}

const ItemView = memo(({ item, steps }: { item: TurnItem; steps?: acp.ToolCallUpdate[] }) => {
  switch (item.type) {
    case "message": {
      if (item.role === "user") return <Prompt prompt={item.content} />;
      const text = getMessageText(item.content);
      return item.role === "agent" ? <Markdown text={text} /> : <Thought text={text} />;
    }
    case "tool_call":
      return <ToolCard call={item.call} steps={steps} />;
    case "plan":
      return <TodoList entries={item.entries} />;
    case "update":
      if (item.update.sessionUpdate !== "notice") return null;
      return (
        <p class={`notice ${item.update.severity}`}>
          <strong>{item.update.title}</strong> {item.update.description}
        </p>
      );
  }
});

function TurnResult({ end: { error, stopReason }, retry }: { end: TurnEnd; retry?: () => void }) {
  const agent = useContext(AgentContext);
  if (!error)
    return STOP_REASON_TEXTS[stopReason ?? ""] ? (
      <p class="muted">{STOP_REASON_TEXTS[stopReason ?? ""]}</p>
    ) : null;
  return (
    <div class="notice error" role={retry && "alert"}>
      {error.message}
      {retry && (
        <div class="buttons">
          {error.code === AUTH_REQUIRED_CODE && isGemini(agent) && (
            <RecoveryButtons actions={["setApiKey", "signIn"]} />
          )}
          <button class="secondary" onClick={ignoreRepeatedClick(retry)}>
            Retry
          </button>
        </div>
      )}
    </div>
  );
}

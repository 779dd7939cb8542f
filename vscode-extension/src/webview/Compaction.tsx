import type * as acp from "@agentclientprotocol/sdk";
import { getBrokerMeta, getMessageText } from "../shared/content";
import { Markdown } from "./Markdown";
import { Icon } from "./widgets";

export function Compaction(props: { update: acp.CompactionUpdate; hasTurnEnded: boolean }) {
  const { update, hasTurnEnded } = props;
  const isRunning = update.status === "in_progress" && !hasTurnEnded;
  const label = isRunning ? "Compacting the context…" : describeResult(update);
  return (
    <details class="thought compaction">
      <summary class="row muted">
        <Icon name={isRunning ? "loading" : "fold"} />
        <span>{label}</span>
      </summary>
      {update.summary && <Markdown text={getMessageText(update.summary)} />}
    </details>
  );
}

function describeResult(update: acp.CompactionUpdate): string {
  if (update.status === "failed") return `Compaction failed. ${update.error ?? ""}`;
  if (update.status !== "completed") return "Compaction cancelled";
  const { tokensBefore, tokensAfter } = getBrokerMeta(update);
  if (typeof tokensBefore !== "number" || typeof tokensAfter !== "number")
    return "Context compacted";
  return `Context compacted from ${tokensBefore.toLocaleString()} to ${tokensAfter.toLocaleString()} tokens`;
}

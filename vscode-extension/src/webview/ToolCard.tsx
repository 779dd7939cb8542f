import type * as acp from "@agentclientprotocol/sdk";
import { useContext, useLayoutEffect, useState } from "preact/hooks";
import { isGemini } from "../shared/agents";
import { formatCount, getBrokerMeta } from "../shared/content";
import {
  formatExitStatus,
  getCommand,
  getContentText,
  getDiffs,
  getDisplayStatus,
  getStartTime,
  isPlanCall,
  truncateOutput,
} from "../shared/toolCalls";
import { AgentContext } from "./agent";
import { DiffPreview } from "./Diff";
import { postToHost } from "./host";
import { Markdown } from "./Markdown";
import { Output } from "./Output";
import { CwdContext, getDisplayPath } from "./paths";
import { FileLink, Icon, IconButton } from "./widgets";

const PREVIEW_LINE_COUNT = 6;
const STATUS_APPEARANCE = {
  pending: { icon: "circle-large-outline", label: "Pending" },
  in_progress: { icon: "loading", label: "Running" },
  completed: { icon: "check", label: "Done" },
  failed: { icon: "error", label: "Failed" },
  denied: { icon: "circle-slash", label: "Denied by policy" },
  rejected: { icon: "circle-slash", label: "Rejected" },
  cancelled: { icon: "stop-circle", label: "Cancelled" },
};

/** Gemini's titles name only the file, the pattern or the command. */
const VERBS: Record<string, string> = {
  read: "Read",
  edit: "Edit",
  search: "Search",
  execute: "Run",
  fetch: "Fetch",
};

/** A collapsible tool call. Unless it succeeded, its last output lines show while collapsed. `steps` are a subagent's calls. */
export function ToolCard({
  call,
  steps,
}: {
  call: acp.ToolCallUpdate;
  steps?: acp.ToolCallUpdate[];
}) {
  const [isOpen, setOpen] = useState(false);
  const cwd = useContext(CwdContext);
  const status = getDisplayStatus(call);
  const { icon, label } = STATUS_APPEARANCE[status];
  const paths = getDiffs(call).map((diff) => getDisplayPath(diff.path, cwd));
  const title = paths.join(", ") || (getCommand(call) ?? call.title ?? call.name);
  const agent = useContext(AgentContext);
  const hasVerbInTitle = !isGemini(agent) && title === call.title && !getCommand(call);
  const verb = hasVerbInTitle ? undefined : VERBS[call.kind ?? ""];
  const exitStatus = formatExitStatus(call);
  const wasPrevented = status === "denied" || status === "rejected" || status === "cancelled";
  const result = wasPrevented
    ? label
    : (exitStatus ?? (steps && formatCount(steps.length, "step")));
  const startTime = getStartTime(call);
  const hasPreview = !isOpen && !isPlanCall(call) && status !== "pending" && status !== "completed";
  const output = truncateOutput(getContentText(call));
  return (
    <div class={`card tool ${status}`}>
      <details onToggle={(event) => setOpen(event.currentTarget.open)}>
        <summary
          class="row"
          aria-label={`${title}: ${label}${exitStatus ? `, ${exitStatus}` : ""}`}
        >
          <Icon name={icon} />
          {verb && <span class="muted verb">{verb}</span>}
          {paths.length ? (
            <span class="grow path">
              <bdi dir="ltr">{title}</bdi>
            </span>
          ) : (
            <span class={`grow ${call.kind === "execute" ? "command" : ""}`}>{title}</span>
          )}
          {result && <span class="muted result">{result}</span>}
          {status === "in_progress" && startTime && <ElapsedTime startTime={startTime} />}
          {status === "in_progress" && getBrokerMeta(call).canCancel === true && (
            <IconButton
              icon="stop-circle"
              label="Stop this command"
              onClick={() => postToHost("cancelToolCall", call.toolCallId)}
            />
          )}
          <Icon name={isOpen ? "chevron-down" : "chevron-right"} />
        </summary>
        {isOpen && steps?.map((step) => <ToolCard key={step.toolCallId} call={step} />)}
        {isOpen && <ToolDetails call={call} output={output} />}
      </details>
      {hasPreview && <Output text={output} maxLineCount={PREVIEW_LINE_COUNT} />}
    </div>
  );
}

/** The call's diffs, or links to its locations if it has no diff. */
export function ToolFiles({ call }: { call: acp.ToolCallUpdate }) {
  const diffs = getDiffs(call);
  if (diffs.length) return diffs.map((diff) => <DiffPreview diff={diff} />);
  return (call.locations ?? []).map(({ path, line }) => (
    <div class="row">
      <Icon name="file" />
      <FileLink path={path} line={line ?? undefined} />
    </div>
  ));
}

function ElapsedTime({ startTime }: { startTime: number }) {
  const [now, setNow] = useState(Date.now);
  useLayoutEffect(() => {
    const timer = setInterval(() => setNow(Date.now()), 1000);
    return () => clearInterval(timer);
  }, []);
  const seconds = Math.floor((now - startTime) / 1000);
  const minutes = seconds < 60 ? "" : `${Math.floor(seconds / 60)}m `;
  return seconds > 0 ? (
    <span class="muted result" aria-hidden="true">{`${minutes}${seconds % 60}s`}</span>
  ) : null;
}

function ToolDetails({ call, output }: { call: acp.ToolCallUpdate; output: string }) {
  if (isPlanCall(call)) return <Markdown text={getContentText(call)} />;
  const hasFiles = Boolean(getDiffs(call).length || call.locations?.length);
  if (!output.trim() && !hasFiles) return <p class="muted">No output.</p>;
  return (
    <>
      <ToolFiles call={call} />
      <Output text={output} />
    </>
  );
}

import type * as acp from "@agentclientprotocol/sdk";
import { Icon } from "./widgets";

const STATUS_ICONS = {
  pending: "circle-large-outline",
  in_progress: "arrow-right",
  completed: "pass-filled",
};

export function TodoList({ entries }: { entries: acp.PlanEntry[] }) {
  if (!entries.length) return null;
  const completedCount = entries.filter(({ status }) => status === "completed").length;
  return (
    <details class="card todos" open>
      <summary class="row muted">
        <Icon name="checklist" />
        <span class="grow">Todos</span>
        <span class="result">
          {completedCount} of {entries.length} done
        </span>
      </summary>
      <ul aria-label="Todos">
        {entries.map(({ content, status }) => (
          <li class={`row ${status}`} aria-label={`${content}: ${status.replace("_", " ")}`}>
            <Icon name={STATUS_ICONS[status]} />
            {content}
          </li>
        ))}
      </ul>
    </details>
  );
}

import type * as acp from "@agentclientprotocol/sdk";
import { AGENT_OPTION_ID } from "../shared/agents";
import { postToHost } from "./host";

export function ConfigOptionPicker({ option }: { option: acp.SessionConfigOption }) {
  if (option.type !== "select") return null;
  const choices = option.options.flatMap((entry) => ("group" in entry ? entry.options : [entry]));
  if (option.id === AGENT_OPTION_ID && choices.length < 2) return null;
  return (
    <select
      aria-label={option.name}
      title={option.name}
      value={option.currentValue}
      onChange={(event) => postToHost("setConfigOption", option.id, event.currentTarget.value)}
    >
      {choices.map(({ value, name, description }) => (
        <option value={value} title={description ?? undefined}>
          {getChoicePrefix(option) + name}
        </option>
      ))}
    </select>
  );
}

/** Returns a label for choices, such as "Off", that do not identify their option. */
function getChoicePrefix({ id, name, category }: acp.SessionConfigOption): string {
  if (category === "thought_level") return "Thinking: ";
  return ["mode", "model"].includes(category ?? id) || id === AGENT_OPTION_ID ? "" : `${name}: `;
}

export function ContextMeter({ used, size }: { used: number; size: number }) {
  const percent = Math.min(Math.ceil((100 * used) / size), 100);
  const label = `Context: ${used.toLocaleString()} of ${size.toLocaleString()} tokens`;
  return (
    <span class="meter muted" role="meter" aria-label={label} aria-valuenow={percent} title={label}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <circle cx="8" cy="8" r="6" />
        <circle
          class="used"
          cx="8"
          cy="8"
          r="6"
          pathLength={100}
          stroke-dasharray={`${percent} 100`}
        />
      </svg>
      <span>{percent}%</span>
    </span>
  );
}

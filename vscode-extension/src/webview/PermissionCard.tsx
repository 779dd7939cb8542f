import type * as acp from "@agentclientprotocol/sdk";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { PermissionRequest } from "../shared/messages";
import { getCommand, getContentText, getDiffs, isPlanCall } from "../shared/toolCalls";
import { postToHost } from "./host";
import { Markdown } from "./Markdown";
import { getPromptInput, isPromptInputIdle } from "./promptInput";
import { ToolFiles } from "./ToolCard";
import { Icon, ignoreRepeatedClick } from "./widgets";

/** How long a new card ignores input, which was probably meant for whatever was there before. */
export const ACTIVATION_DELAY_MS = 500;
const OPTION_ORDER = ["allow_once", "reject_once", "allow_always", "reject_always"];
const PERMISSION_TITLES: Record<string, string> = {
  execute: "Run this command?",
  edit: "Make this edit?",
};

interface Props {
  request: PermissionRequest;
  agentTitle: string;
  /** The number of open requests after this one. */
  remainingCount: number;
  /** False while the user has scrolled up, so that a key press cannot approve a hidden card. */
  isInView: boolean;
}

/** Shows one permission request. Key it by `request.id`, so that each request gets the delay. */
export function PermissionCard({ request, agentTitle, remainingCount, isInView }: Props) {
  const { id, toolCall } = request;
  const card = useRef<HTMLElement>(null);
  const [isActive, setActive] = useState(false);
  const [reason, setReason] = useState("");
  const isPlan = isPlanCall(toolCall);
  const rejectOption = request.options.find((option) => option.kind === "reject_once");
  const options = request.options.toSorted(
    (a, b) => OPTION_ORDER.indexOf(a.kind) - OPTION_ORDER.indexOf(b.kind),
  );
  const command =
    toolCall.kind === "execute" ? (getCommand(toolCall) ?? toolCall.title) : undefined;
  const hasPreview = Boolean(command) || getDiffs(toolCall).length > 0;
  const description = getContentText(toolCall);
  const hasArguments = !hasPreview && !isPlan && Object.keys(toolCall.rawInput ?? {}).length > 0;
  const preview = hasArguments ? JSON.stringify(toolCall.rawInput, undefined, 2) : command;

  useLayoutEffect(() => {
    const element = card.current!;
    const timer = setTimeout(() => setActive(true), ACTIVATION_DELAY_MS);
    if (isInView && isPromptInputIdle() && options[0]?.kind === "allow_once") {
      element.querySelector<HTMLElement>(".primary")!.focus({ preventScroll: true });
    }
    return () => {
      clearTimeout(timer);
      if (document.hasFocus() && element.contains(document.activeElement))
        getPromptInput()?.focus();
    };
  }, []);

  function respond({ optionId, kind }: acp.PermissionOption): void {
    if (!isActive) return;
    if (kind.startsWith("reject") && reason.trim())
      postToHost("respondToPermission", id, optionId, reason.trim());
    else postToHost("respondToPermission", id, optionId);
  }

  function handleReasonKeyDown(event: KeyboardEvent): void {
    if (event.key !== "Escape" || event.isComposing) event.stopPropagation();
    if (event.key === "Enter" && !event.isComposing && reason.trim()) respond(rejectOption!);
  }

  function handleKeyDown(event: KeyboardEvent): void {
    const isTyping = /^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey;
    if (event.key === "Escape") postToHost("cancelTurn");
    else if (event.repeat && (event.key === "Enter" || event.key === " ")) event.preventDefault();
    // Otherwise the first space of a typed sentence would activate the focused button.
    else if (isTyping) getPromptInput()?.focus();
  }

  return (
    <section
      ref={card}
      class="card permission"
      role="alertdialog"
      aria-label={`${agentTitle} asks for permission`}
      onKeyDown={handleKeyDown}
    >
      <div class="row">
        <Icon name={isPlan ? "checklist" : "shield"} />
        <strong>{(hasPreview && PERMISSION_TITLES[toolCall.kind ?? ""]) || toolCall.title}</strong>
        {remainingCount > 0 && <span class="muted result">{remainingCount} more waiting</span>}
      </div>
      {preview && (
        <pre class="output" tabIndex={0}>
          {preview}
        </pre>
      )}
      {command && command !== toolCall.title && <p class="muted">{toolCall.title}</p>}
      <ToolFiles call={toolCall} />
      {description &&
        (isPlan ? <Markdown text={description} /> : <p class="muted">{description}</p>)}
      <div class="buttons">
        {options.map((option, index) => (
          <button
            class={index ? "secondary" : "primary"}
            aria-disabled={!isActive}
            onClick={ignoreRepeatedClick(() => respond(option))}
          >
            {option.name}
          </button>
        ))}
      </div>
      {rejectOption && request.acceptsReason && (
        <input
          class="field"
          aria-label={isPlan ? "Comment on the plan" : "Reason for rejecting"}
          placeholder={isPlan ? "Or say what to change…" : "Or reject with a reason…"}
          value={reason}
          onInput={(event) => setReason(event.currentTarget.value)}
          onKeyDown={handleReasonKeyDown}
        />
      )}
    </section>
  );
}

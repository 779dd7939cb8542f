import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { ViewState } from "../shared/messages";
import type { Completion } from "./completion";
import { DirectoryRow } from "./DirectoryRow";
import { postToHost, useHostMessages } from "./host";
import { attachPastedImages } from "./images";
import { ContextMeter, ConfigOptionPicker } from "./Pickers";
import { useCompletions } from "./useCompletions";
import { Icon, IconButton } from "./widgets";

export function Composer({ state, onSend }: { state: ViewState; onSend: () => void }) {
  const input = useRef<HTMLTextAreaElement>(null);
  const [{ text, cursor }, setInputState] = useState({ text: "", cursor: 0 });
  // Null while the menu is dismissed.
  const [highlighted, setHighlighted] = useState<number | null>(0);
  const availableCompletions = useCompletions(text.slice(0, cursor), state.commands);
  const completions = highlighted === null ? [] : availableCompletions;
  const selectedIndex = Math.min(highlighted ?? 0, completions.length - 1);
  const isRunning = state.status === "working" || state.status === "waiting";
  const canSend = Boolean(text.trim() || state.attachments.length);

  useHostMessages((message) => {
    if (message.type === "draft") setText(message.text);
    if (message.type === "focus") input.current?.focus();
  });
  useLayoutEffect(() => {
    if (document.hasFocus()) input.current?.focus();
  }, []);
  useLayoutEffect(
    () =>
      document.getElementById(`completion-${selectedIndex}`)?.scrollIntoView({ block: "nearest" }),
    [selectedIndex],
  );

  function setText(text: string, cursor = text.length): void {
    input.current!.value = text;
    input.current!.setSelectionRange(cursor, cursor);
    setInputState({ text, cursor });
  }

  function updateDraft(text: string, cursor = text.length): void {
    if (text !== input.current!.value) setText(text, cursor);
    else setInputState({ text, cursor });
    setHighlighted(0);
    postToHost("setDraft", text);
  }

  function send(command: "sendPrompt" | "steerTurn" = "sendPrompt"): void {
    if (!canSend) return;
    postToHost(command, text.trim());
    setText("");
    onSend();
  }

  function applyCompletion({ replacement, attachment }: Completion): void {
    if (attachment) postToHost("addAttachment", attachment);
    updateDraft(replacement + text.slice(cursor), replacement.length);
  }

  /** Steps through the prompt history, unless the input holds a draft. Returns true if it did. */
  function recallPrompt(step: 1 | -1): boolean {
    const { selectionStart } = input.current!;
    const index = state.promptHistory.indexOf(text);
    const textInDirection = step > 0 ? text.slice(0, selectionStart) : text.slice(selectionStart);
    if (
      (text && index < 0) ||
      textInDirection.includes("\n") ||
      index + step >= state.promptHistory.length
    )
      return false;
    updateDraft(state.promptHistory[index + step] ?? "");
    setHighlighted(null);
    return true;
  }

  function handleMenuKey(key: string): boolean {
    const step = { ArrowDown: 1, ArrowUp: completions.length - 1 }[key];
    if (step !== undefined) setHighlighted((selectedIndex + step) % completions.length);
    else if (key === "Enter" || key === "Tab") applyCompletion(completions[selectedIndex]!);
    else if (key === "Escape") setHighlighted(null);
    else return false;
    return true;
  }

  function handleKey(key: string): boolean {
    if (key === "ArrowUp" || key === "ArrowDown") return recallPrompt(key === "ArrowUp" ? 1 : -1);
    if (key === "Enter") send();
    else if (key === "Escape" && isRunning) postToHost("cancelTurn");
    else return false;
    return true;
  }

  function onKeyDown(event: KeyboardEvent): void {
    if (event.isComposing || event.shiftKey) return;
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) {
      event.preventDefault();
      send("steerTurn");
    } else if ((completions.length ? handleMenuKey : handleKey)(event.key)) event.preventDefault();
  }

  function startMention(): void {
    updateDraft(`${text}${/\S$/.test(text) ? " " : ""}@`);
    input.current!.focus();
  }

  return (
    <footer>
      {state.queuedPrompts.map(({ id, text }) => (
        <div class="row muted queued" key={id}>
          <Icon name="clock" />
          <span class="grow">{text}</span>
          {isRunning && (
            <IconButton
              icon="arrow-up"
              label="Steer with this prompt now"
              onClick={() => postToHost("steerWithQueuedPrompt", id)}
            />
          )}
          <IconButton
            icon="edit"
            label="Edit this queued prompt"
            onClick={() => {
              postToHost("editQueuedPrompt", id);
              input.current!.focus();
            }}
          />
          <IconButton
            icon="close"
            label="Remove this queued prompt"
            onClick={() => postToHost("removeQueuedPrompt", id)}
          />
        </div>
      ))}
      <DirectoryRow state={state} isRunning={isRunning} />
      <div class="composer">
        <ul id="completions" role="listbox" aria-label="Suggestions" hidden={!completions.length}>
          {completions.map((completion, index) => (
            <li
              id={`completion-${index}`}
              class="row"
              role="option"
              aria-selected={index === selectedIndex}
              onMouseDown={(event) => event.preventDefault()}
              onClick={() => applyCompletion(completion)}
            >
              <Icon name={completion.icon} />
              <span>{completion.label}</span>
              <span class="muted grow">{completion.detail}</span>
            </li>
          ))}
        </ul>
        <div class="chips">
          {state.attachments.map(({ label, icon }, index) => (
            <span class="chip">
              <Icon name={icon} />
              <span>{label}</span>
              <IconButton
                icon="close"
                label={`Remove ${label}`}
                onClick={() => postToHost("removeAttachment", index)}
              />
            </span>
          ))}
        </div>
        <textarea
          ref={input}
          rows={2}
          aria-label={`Message to ${state.agent.title}`}
          aria-controls="completions"
          aria-autocomplete="list"
          aria-activedescendant={completions.length ? `completion-${selectedIndex}` : undefined}
          placeholder={
            isRunning ? "Queue a message, or steer with Ctrl+Enter…" : `Ask ${state.agent.title}…`
          }
          onInput={({ currentTarget }) =>
            updateDraft(currentTarget.value, currentTarget.selectionStart)
          }
          onKeyDown={onKeyDown}
          onPaste={attachPastedImages}
        />
        <div class="row toolbar">
          <div class="row pickers">
            <IconButton icon="mention" label="Attach context" onClick={startMention} />
            {state.options.map((option) => (
              <ConfigOptionPicker key={option.id} option={option} />
            ))}
          </div>
          <div class="row actions">
            {state.usage && <ContextMeter {...state.usage} />}
            {isRunning && (
              <IconButton icon="debug-stop" label="Stop" onClick={() => postToHost("cancelTurn")} />
            )}
            <IconButton icon="send" label="Send" disabled={!canSend} onClick={() => send()} />
          </div>
        </div>
      </div>
    </footer>
  );
}

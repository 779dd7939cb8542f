import type * as acp from "@agentclientprotocol/sdk";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { getBlockLabel, getBlockUri, getPromptText } from "../shared/content";
import { AgentContext } from "./agent";
import { postToHost } from "./host";
import { Icon, IconButton, ignoreRepeatedClick } from "./widgets";

export function Prompt({ prompt }: { prompt: acp.ContentBlock[] }) {
  const attachments = prompt.filter((block) => block.type !== "text");
  return (
    <div class="prompt" role="group" aria-label="You">
      {getPromptText(prompt)}
      {attachments.length > 0 && (
        <div class="chips">
          {attachments.map((block) => (
            <AttachmentChip block={block} />
          ))}
        </div>
      )}
    </div>
  );
}

/** The prompt that started the turn `turnId`, with actions that go back to before that turn. */
export function EditablePrompt({ prompt, turnId }: { prompt: acp.ContentBlock[]; turnId: string }) {
  const [isEditing, setEditing] = useState(false);
  const { supportsRewind } = useContext(AgentContext);
  if (!supportsRewind) return <Prompt prompt={prompt} />;
  if (isEditing)
    return (
      <PromptEditor
        text={getPromptText(prompt)}
        turnId={turnId}
        onClose={() => setEditing(false)}
      />
    );
  return (
    <div class="editable-prompt">
      <Prompt prompt={prompt} />
      <div class="row prompt-actions">
        <IconButton icon="edit" label="Edit this prompt" onClick={() => setEditing(true)} />
        <IconButton
          icon="history"
          label="Rewind to before this prompt"
          onClick={() => postToHost("rewindToTurn", turnId)}
        />
        <IconButton
          icon="repo-forked"
          label="Fork from this prompt"
          onClick={() => postToHost("forkFromTurn", turnId)}
        />
      </div>
    </div>
  );
}

/** Stays open until the rewind removes its turn, so that a cancelled rewind loses no text. */
function PromptEditor(props: { text: string; turnId: string; onClose: () => void }) {
  const input = useRef<HTMLTextAreaElement>(null);
  const [text, setText] = useState(props.text);
  useLayoutEffect(() => input.current!.focus(), []);

  function submit(): void {
    if (text.trim()) postToHost("editPrompt", props.turnId, text.trim());
  }

  function handleKeyDown(event: KeyboardEvent): void {
    if (event.isComposing || event.shiftKey) return;
    if (event.key === "Escape") props.onClose();
    if (event.key !== "Enter") return;
    event.preventDefault();
    submit();
  }

  return (
    <div class="prompt-editor">
      <textarea
        ref={input}
        class="field"
        aria-label="Edited prompt"
        value={text}
        onInput={(event) => setText(event.currentTarget.value)}
        onKeyDown={handleKeyDown}
      />
      <div class="buttons">
        <button class="primary" aria-disabled={!text.trim()} onClick={ignoreRepeatedClick(submit)}>
          Rewind and send
        </button>
        <button class="secondary" onClick={props.onClose}>
          Cancel
        </button>
      </div>
    </div>
  );
}

function AttachmentChip({ block }: { block: acp.ContentBlock }) {
  if (block.type === "image")
    return <img alt="Attached image" src={`data:${block.mimeType};base64,${block.data}`} />;
  const uri = getBlockUri(block) ?? "";
  const line = Number(/#L(\d+)/.exec(uri)?.[1]) || undefined;
  return (
    <button
      class="chip"
      disabled={!uri.startsWith("file:")}
      onClick={() => postToHost("openFile", uri, line)}
    >
      <Icon name={uri === "problems" ? "warning" : "file"} />
      <span>{getBlockLabel(block)}</span>
    </button>
  );
}

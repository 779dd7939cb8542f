import type * as acp from "@agentclientprotocol/sdk";
import { structuredPatch } from "diff";
import { useContext, useMemo } from "preact/hooks";
import { postToHost } from "./host";
import { CwdContext, getDisplayPath } from "./paths";
import { FileLink, Icon, IconButton } from "./widgets";

const MAX_PREVIEW_LINES = 40;
const LINE_CLASSES: Record<string, string> = { "+": "added", "-": "removed" };

/** Returns the unified diff's lines, or undefined if computing it times out. */
function useDiffLines({ oldText, newText }: acp.Diff): string[] | undefined {
  return useMemo(() => {
    const options = { context: 2, timeout: 100, stripTrailingCr: true };
    const patch = structuredPatch("", "", oldText ?? "", newText, "", "", options);
    const lines = patch?.hunks.flatMap((hunk, index) =>
      index ? [" ⋯", ...hunk.lines] : hunk.lines,
    );
    return lines?.filter((line) => !line.startsWith("\\"));
  }, [oldText, newText]);
}

function DiffHeader({ diff, lines }: { diff: acp.Diff; lines?: string[] }) {
  const name = getDisplayPath(diff.path, useContext(CwdContext));
  const countLines = (sign: string) => lines?.filter((line) => line.startsWith(sign)).length;
  return (
    <div class="row">
      <Icon name={diff.oldText ? "file" : "new-file"} />
      <FileLink path={diff.path} />
      <span class="added-count">{lines && `+${countLines("+")}`}</span>
      <span class="removed-count grow">{lines && `−${countLines("-")}`}</span>
      <IconButton
        icon="diff"
        label={`Open the diff of ${name}`}
        onClick={() => postToHost("showDiff", diff)}
      />
    </div>
  );
}

export function DiffPreview({ diff }: { diff: acp.Diff }) {
  const lines = useDiffLines(diff);
  return (
    <>
      <DiffHeader diff={diff} lines={lines} />
      <pre class="diff" tabIndex={0}>
        {lines?.slice(0, MAX_PREVIEW_LINES).map((line) => (
          <div class={LINE_CLASSES[line.charAt(0)]}>{line}</div>
        ))}
        {(!lines || lines.length > MAX_PREVIEW_LINES) && (
          <div class="muted">Open the diff to see all of it.</div>
        )}
      </pre>
    </>
  );
}

import { createContext } from "preact";
import { useContext, useLayoutEffect } from "preact/hooks";
import type { ChangeTarget, ReviewState, TurnChanges } from "../shared/changes";
import { formatCount } from "../shared/content";
import { postToHost } from "./host";
import { CwdContext, getDisplayPath } from "./paths";
import { FileLink, Icon, IconButton } from "./widgets";

const MAX_FILE_ROWS = 50;
const STATUS_ICONS = { created: "new-file", modified: "file", deleted: "trash" };
const ACTION_APPEARANCE = {
  keep: { icon: "check", verb: "Keep" },
  revert: { icon: "discard", verb: "Revert" },
  undo: { icon: "redo", verb: "Undo the decision on" },
};
const DECISION_LABELS = { kept: "Kept", reverted: "Reverted" };

/** The changes of the active chat's turns, by `turnId`. */
export const ChangesContext = createContext<Record<string, TurnChanges>>({});

/** Lists the files that an ended turn changed. Renders nothing if there are none. */
export function ChangesCard({ turnId }: { turnId: string }) {
  const changes = useContext(ChangesContext)[turnId];
  const cwd = useContext(CwdContext);
  useLayoutEffect(() => postToHost("loadChanges", turnId), [turnId]);
  if (!changes) return null;
  const { files, review, warnings } = changes;
  if (!files.length) return <Warnings warnings={warnings} />;
  return (
    <section class="card changes" aria-label="Changed files">
      <div class="row changes-header">
        <span class="muted grow">{formatCount(files.length, "file")} changed</span>
        <button class="link" onClick={() => postToHost("showReview", { turnId })}>
          Review
        </button>
        {files.length > 1 && <ReviewButtons target={{ turnId }} review={review} name="all files" />}
      </div>
      {files.slice(0, MAX_FILE_ROWS).map(({ path, status, review, ...file }) => (
        <div class={`row ${review.decision ?? ""}`} key={path}>
          <Icon name={STATUS_ICONS[status]} />
          <FileLink path={path} onClick={() => postToHost("showReview", { turnId, path })} />
          {!file.isBinary && <span class="added-count">+{file.additions}</span>}
          {!file.isBinary && <span class="removed-count">−{file.deletions}</span>}
          <span class="muted result">{review.decision && DECISION_LABELS[review.decision]}</span>
          <ReviewButtons
            target={{ turnId, path }}
            review={review}
            name={getDisplayPath(path, cwd)}
          />
        </div>
      ))}
      {files.length > MAX_FILE_ROWS && <p class="muted">and {files.length - MAX_FILE_ROWS} more</p>}
      {warnings.length > 0 && <Warnings warnings={warnings} />}
    </section>
  );
}

function Warnings({ warnings }: { warnings: string[] }) {
  return (
    <details class="muted change-warnings">
      <summary class="row">
        <Icon name="info" />
        <span class="grow">Some changes may not be listed</span>
      </summary>
      {warnings.map((warning) => (
        <p>{warning}</p>
      ))}
    </details>
  );
}

function ReviewButtons(props: { target: ChangeTarget; review: ReviewState; name: string }) {
  const { target, review, name } = props;
  return review.actions.map((action) => (
    <IconButton
      icon={ACTION_APPEARANCE[action].icon}
      label={`${ACTION_APPEARANCE[action].verb} ${name}`}
      onClick={() => postToHost("applyReviewAction", action, target)}
    />
  ));
}

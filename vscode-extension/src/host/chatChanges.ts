// One chat's file changes. The broker computes and reverts them; "kept" is only a local mark.
import type {
  ChangedFile,
  ChangeTarget,
  ReviewAction,
  ReviewState,
  TurnChanges,
} from "../shared/changes";
import { getErrorMessage } from "./errorHints";

interface ChangeList {
  files: ChangedFile[];
  warnings: string[];
}

/** By serialized `ChangeTarget`. A mark without `revertId` means "kept". */
export type ReviewMarks = Record<string, { revertId?: string }>;

export interface ChatChangesDelegate {
  sendRequest<Result>(method: string, params: object): Promise<Result>;
  handleChange(): void;
}

export class ChatChanges {
  private readonly listsByTurn = new Map<string, ChangeList>();
  private readonly pendingKeys = new Set<string>();

  constructor(
    private readonly delegate: ChatChangesDelegate,
    readonly marks: ReviewMarks = {},
  ) {}

  /** The loaded turns' changes, by `turnId`. */
  get summaries(): Record<string, TurnChanges> {
    const entries = [...this.listsByTurn].map(([turnId, list]) => {
      const files = list.files.map((file) => ({
        ...file,
        hunks: undefined,
        review: this.getFileReview(turnId, file),
      }));
      const review = this.getReview(
        { turnId },
        files.every((file) => file.isReverted),
      );
      return [turnId, { files, review, warnings: list.warnings }] as const;
    });
    return Object.fromEntries(entries);
  }

  fetchList(target: ChangeTarget): Promise<ChangeList> {
    return this.delegate.sendRequest("_broker/changes", target);
  }

  async loadTurn(turnId: string): Promise<void> {
    const list = await this.fetchList({ turnId }).catch((error: unknown) => ({
      files: [],
      warnings: [`Cannot list the changed files: ${getErrorMessage(error)}`],
    }));
    if (list.files.length || list.warnings.length) this.listsByTurn.set(turnId, list);
    else this.listsByTurn.delete(turnId);
    this.delegate.handleChange();
  }

  /** Reloads the loaded turns that are in `turnIds`, and discards the others. */
  async reloadTurns(turnIds: (string | undefined)[]): Promise<void> {
    for (const turnId of this.listsByTurn.keys())
      if (!turnIds.includes(turnId)) this.listsByTurn.delete(turnId);
    await Promise.all([...this.listsByTurn.keys()].map((turnId) => this.loadTurn(turnId)));
  }

  getReview(target: ChangeTarget, isReverted: boolean): ReviewState {
    const mark = this.marks[getKey(target)];
    if (isReverted) return { decision: "reverted", actions: mark?.revertId ? ["undo"] : [] };
    if (this.isKept(target)) return { decision: "kept", actions: ["undo"] };
    const { turnId, path } = target;
    if (this.isKept({ turnId, path }) || this.isKept({ turnId }))
      return { decision: "kept", actions: [] };
    return { actions: ["keep", "revert"] };
  }

  /** A file whose hunks are all kept or reverted counts as kept. */
  getFileReview(turnId: string | undefined, { path, hunks, isReverted }: ChangedFile): ReviewState {
    const review = this.getReview({ turnId, path }, isReverted);
    const isDecided = (hunk: ChangedFile["hunks"][number]) =>
      hunk.isReverted || this.isKept({ turnId, path, hunkId: hunk.id });
    const isReviewed = !review.decision && hunks.length > 0 && hunks.every(isDecided);
    return isReviewed ? { decision: "kept", actions: [] } : review;
  }

  /** Ignores the call while an earlier action on `target` is pending. */
  async applyAction(action: ReviewAction, target: ChangeTarget): Promise<void> {
    const key = getKey(target);
    if (this.pendingKeys.has(key)) return;
    this.pendingKeys.add(key);
    try {
      if (action === "keep") this.marks[key] = {};
      else if (action === "revert") {
        const { revertId } = await this.delegate.sendRequest<{ revertId?: string }>(
          "_broker/revert",
          target,
        );
        if (revertId) this.marks[key] = { revertId };
      } else {
        const undo = this.marks[key]?.revertId;
        if (undo) await this.delegate.sendRequest("_broker/revert", { undo });
        delete this.marks[key];
      }
    } finally {
      this.pendingKeys.delete(key);
      this.delegate.handleChange();
    }
  }

  private isKept(target: ChangeTarget): boolean {
    const mark = this.marks[getKey(target)];
    return mark !== undefined && !mark.revertId;
  }
}

function getKey({ turnId, path, hunkId }: ChangeTarget): string {
  return JSON.stringify([turnId, path, hunkId]);
}

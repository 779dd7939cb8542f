// The broker's file changes, and their review state.
export interface Hunk {
  id: string;
  newStart: number;
  lines: string[];
  isReverted: boolean;
}

export interface ChangedFile {
  path: string;
  status: "created" | "modified" | "deleted";
  isBinary: boolean;
  isReverted: boolean;
  additions: number;
  deletions: number;
  hunks: Hunk[];
  oldText?: string | null;
  newText?: string | null;
}

/** A hunk, a file, a turn or, with no field set, the session. */
export interface ChangeTarget {
  turnId?: string;
  path?: string;
  hunkId?: string;
}

/** "undo" undoes the target's revert, or removes its "kept" mark. */
export type ReviewAction = "keep" | "revert" | "undo";

export interface ReviewState {
  decision?: "kept" | "reverted";
  actions: ReviewAction[];
}

export interface TurnChanges {
  review: ReviewState;
  files: (Omit<ChangedFile, "hunks"> & { review: ReviewState })[];
  warnings: string[];
}

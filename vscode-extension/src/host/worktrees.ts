// Recognizes the directories of the broker's worktrees.
export interface Worktree {
  name: string;
  /** The directory in which the worktree was created. */
  project: string;
}

export const WORKTREES_GLOB = "**/.gemini/worktrees";
const WORKTREE_PATH = /^(.*)[/\\]\.gemini[/\\]worktrees[/\\](task-[\da-f]+)(?:[/\\]|$)/;

/** Returns the worktree that contains `cwd`. */
export function findWorktree(cwd: string | undefined): Worktree | undefined {
  const [, project, name] = WORKTREE_PATH.exec(cwd ?? "") ?? [];
  return project && name ? { name, project } : undefined;
}

import type { ChatState, WorktreeAction } from "../shared/messages";
import { postToHost } from "./host";
import { Icon, IconButton } from "./widgets";

const WORKTREE_BUTTONS: { action: WorktreeAction; icon: string; label: string }[] = [
  { action: "review", icon: "diff-multiple", label: "Review the worktree's changes" },
  { action: "apply", icon: "git-merge", label: "Apply the worktree's changes to the project" },
  { action: "remove", icon: "trash", label: "Remove the worktree" },
];

/** Names the chat's worktree or workspace root. Renders nothing in a workspace's only root. */
export function DirectoryRow({ state, isRunning }: { state: ChatState; isRunning: boolean }) {
  const { worktreeName, rootName } = state;
  if (!worktreeName && !rootName) return null;
  return (
    <div class="row muted workspace-root">
      <Icon name={worktreeName ? "git-branch" : "root-folder"} />
      <span
        class="grow"
        title={`The ${worktreeName ? "worktree" : "workspace folder"} that this chat works in`}
      >
        {worktreeName ?? rootName}
      </span>
      {worktreeName &&
        WORKTREE_BUTTONS.map(({ action, icon, label }) => (
          <IconButton
            icon={icon}
            label={label}
            disabled={isRunning && action !== "review"}
            onClick={() => postToHost("runWorktreeAction", action)}
          />
        ))}
    </div>
  );
}

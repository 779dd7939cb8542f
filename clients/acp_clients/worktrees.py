"""A session's git worktree. git holds all state: the worktree, its branch and a base ref.

A worktree is in the project's `.gemini/worktrees`, so Gemini's trust rules and `.env` apply to it.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from acp_server.jsonrpc.errors import InvalidParamsError, RpcError
from acp_server.paths import WORKTREES_DIRECTORY
from acp_server.platforms import require_executable

NAME_PREFIX = "task-"
_BRANCH_PREFIX = "gemini/"
# The commit up to which changes have been applied. git scopes `refs/worktree` to one worktree.
_BASE_REF = "refs/worktree/gemini-broker-base"
# Copied from the project if git ignores them.
_LOCAL_FILES = (".env", ".gemini/.env", ".gemini/settings.json")
_TIMEOUT_SECONDS = 600
_SNAPSHOT_IDENTITY = ("-c", "user.name=gemini-broker", "-c", "user.email=gemini-broker@localhost")


class Worktree(NamedTuple):
    root: Path

    @property
    def name(self) -> str:
        return self.root.name

    @property
    def branch(self) -> str:
        return _BRANCH_PREFIX + self.name

    @property
    def project(self) -> Path:
        """The directory in which the worktree was created."""
        return self.root.parents[len(Path(WORKTREES_DIRECTORY).parts)]

    @property
    def cwd(self) -> Path:
        """The counterpart of `project` in the worktree."""
        return self.root / _run_git(self.project, "rev-parse", "--show-prefix")

    def read_diff(self) -> bytes:
        """Returns the changes since the creation or the last `apply_changes`, committed or not."""
        options = ("--binary", "--src-prefix=a/", "--dst-prefix=b/")
        command = ("diff-tree", "-p", *options, _BASE_REF, self._commit_snapshot())
        return _run_git_process(self.root, *command).stdout

    def list_changed_files(self) -> list[str]:
        return _list_differences(self.root, _BASE_REF, self._commit_snapshot())

    def has_unapplied_changes(self) -> bool:
        """Changes that reached the project in another way, such as `git merge`, are applied."""
        snapshot = self._commit_snapshot()
        if not _list_differences(self.root, _BASE_REF, snapshot):
            return False
        with _stage_work_tree(self.project) as (project_tree, _):
            merged_tree, conflicts = self._merge_trees(project_tree, snapshot)
        return bool(conflicts) or merged_tree != project_tree

    def apply_changes(self) -> list[str]:
        """Merges into the project's work tree, without staging. Returns the changed files."""
        snapshot = self._commit_snapshot()
        top_level = Path(_run_git(self.project, "rev-parse", "--show-toplevel"))
        with _stage_work_tree(top_level) as (project_tree, index_file):
            merged_tree, conflicts = self._merge_trees(project_tree, snapshot)
            if not conflicts:
                # git would overwrite a file that the project ignores.
                added = _list_differences(top_level, project_tree, merged_tree, "--diff-filter=A")
                deleted = _list_differences(top_level, project_tree, merged_tree, "--diff-filter=D")
                conflicts = _find_obstructed_paths(top_level, added, deleted)
            if conflicts:
                raise RpcError(f"Nothing was applied. These files conflict: {', '.join(conflicts)}")
            command = ("read-tree", "-m", "-u", project_tree, merged_tree)
            _run_git(top_level, *command, index_file=index_file)
        _run_git(self.root, "update-ref", _BASE_REF, snapshot)
        return _list_differences(top_level, project_tree, merged_tree)

    def remove(self) -> None:
        """Deletes the worktree and its branch, with any changes."""
        _run_git(self.project, "worktree", "remove", "--force", str(self.root))
        _run_git_process(self.project, "branch", "-D", self.branch, success_codes=(0, 1))

    def _commit_snapshot(self) -> str:
        with _stage_work_tree(self.root) as (tree, _):
            return self._commit_on_base(tree)

    def _commit_on_base(self, tree: str) -> str:
        command = ("commit-tree", "--no-gpg-sign", "-m", "Snapshot", "-p", _BASE_REF, tree)
        return _run_git(self.root, *_SNAPSHOT_IDENTITY, *command)

    def _merge_trees(self, project_tree: str, snapshot: str) -> tuple[str, list[str]]:
        """Returns the merged tree and the conflicting paths. Changes no file."""
        command = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z")
        commits = (self._commit_on_base(project_tree), snapshot)
        result = _run_git_process(self.root, *command, *commits, success_codes=(0, 1))
        tree, *paths = _split_paths(os.fsdecode(result.stdout))
        return tree, (paths or ["(a renamed directory)"]) if result.returncode else []


def create_worktree(project: str) -> Worktree:
    """Creates a worktree and a branch at the HEAD of the repository that contains `project`."""
    directory = Path(project)
    _require_repository(directory)
    if _run_git_process(directory, "rev-parse", "HEAD", success_codes=(0, 128)).returncode:
        raise InvalidParamsError(f"A worktree needs a commit, and {project} has none.")
    parent = directory / WORKTREES_DIRECTORY
    parent.mkdir(parents=True, exist_ok=True)
    if not (parent / ".gitignore").exists():
        (parent / ".gitignore").write_text("*\n")
    worktree = Worktree(parent / f"{NAME_PREFIX}{os.urandom(3).hex()}")
    _run_git(directory, "worktree", "add", "-b", worktree.branch, str(worktree.root), "HEAD")
    _run_git(worktree.root, "update-ref", _BASE_REF, "HEAD")
    cwd = worktree.cwd
    cwd.mkdir(parents=True, exist_ok=True)
    ignored = _run_git_process(cwd, "check-ignore", *_LOCAL_FILES, success_codes=(0, 1, 128))
    for name in ignored.stdout.decode().splitlines():
        if (directory / name).is_file():
            (cwd / name).parent.mkdir(exist_ok=True)
            shutil.copy(directory / name, cwd / name)
    return worktree


def list_worktrees(directory: str) -> list[Worktree]:
    """Returns the broker's worktrees of the repository that contains `directory`."""
    _require_repository(Path(directory))
    fields = _split_paths(_run_git(Path(directory), "worktree", "list", "--porcelain", "-z"))
    paths = [field.removeprefix("worktree ") for field in fields if field.startswith("worktree ")]
    return [worktree for path in paths if (worktree := find_worktree(path))]


def find_worktree(path: str) -> Worktree | None:
    """Returns the broker's worktree that contains `path`."""
    for root in (Path(path), *Path(path).parents):
        if root.parent.match(WORKTREES_DIRECTORY) and (root / ".git").is_file():
            # Gemini's own `--worktree` uses the same directory.
            result = _run_git_process(root, "rev-parse", _BASE_REF, success_codes=(0, 128))
            return None if result.returncode else Worktree(root)
    return None


def _require_repository(directory: Path) -> None:
    result = _run_git_process(directory, "rev-parse", "--show-toplevel", success_codes=(0, 128))
    if result.returncode:
        raise InvalidParamsError(f"A worktree needs a git repository. {directory} is not in one.")


def _find_obstructed_paths(root: Path, added: list[str], deleted: list[str]) -> list[str]:
    """Returns the `added` paths at which, or above which, a file exists that is not `deleted`."""

    def list_files(path: Path) -> list[Path]:
        candidates = [path, *path.rglob("*"), *path.parents]
        return [file for file in candidates if file.is_file() or file.is_symlink()]

    deleted_files = {root / name for name in deleted}
    return [name for name in added if not deleted_files.issuperset(list_files(root / name))]


@contextmanager
def _stage_work_tree(directory: Path) -> Iterator[tuple[str, str]]:
    """Yields the tree of all files that git does not ignore, and a temporary index of them."""
    user_index = directory / _run_git(directory, "rev-parse", "--git-path", "index")
    with tempfile.TemporaryDirectory() as temporary_directory:
        index_file = shutil.copy2(user_index, os.path.join(temporary_directory, "index"))
        _run_git(directory, "add", "--all", index_file=index_file)
        yield _run_git(directory, "write-tree", index_file=index_file), index_file


def _list_differences(directory: Path, old: str, new: str, *options: str) -> list[str]:
    command = ("diff-tree", "-r", "--name-only", "-z", *options, old, new)
    return _split_paths(_run_git(directory, *command))


def _split_paths(output: str) -> list[str]:
    return list(filter(None, output.split("\0")))


def _run_git(directory: Path, *args: str, index_file: str | None = None) -> str:
    result = _run_git_process(directory, *args, index_file=index_file)
    return os.fsdecode(result.stdout).removesuffix("\n")


def _run_git_process(
    directory: Path,
    *args: str,
    index_file: str | None = None,
    success_codes: tuple[int, ...] = (0,),
) -> subprocess.CompletedProcess[bytes]:
    # A git hook sets these, and they would redirect every command to the project.
    env = {
        name: value
        for name, value in os.environ.items()
        if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    } | ({"GIT_INDEX_FILE": index_file} if index_file else {})
    try:
        result = subprocess.run(
            [require_executable("git", env), "-C", directory, *args],
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except FileNotFoundError:
        raise RpcError("A worktree needs git 2.38 or newer on PATH.") from None
    except subprocess.TimeoutExpired:
        raise RpcError(f"git {args[0]} timed out after {_TIMEOUT_SECONDS} s.") from None
    if result.returncode not in success_codes:
        raise RpcError(f"git {args[0]} failed: {os.fsdecode(result.stderr).strip()}")
    return result

"""Finds the files that a command changes, by comparing a git work tree before and after it.

Git runs on a private repository with a copy of the user's index. It therefore writes nothing to
the user's repository, and runs no filter or monitor that the repository's configuration names.
"""

import io
import os
import re
import shutil
import stat
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, CalledProcessError
from typing import NamedTuple

import anyio
from anyio.from_thread import check_cancelled
from anyio.to_thread import run_sync

from acp_server.platforms import require_executable
from acp_server.workspaces import disk
from acp_server.workspaces.disk import DiskFile

MAX_CHANGED_FILES = 2000
MAX_TOTAL_BYTES = 128 * 2**20

# The file system's clock is coarser than `time.time_ns`.
_CLOCK_TICK_NANOSECONDS = 20_000_000
_INDEX_ENTRY = re.compile(rb"(\d+) (\w+) \d\t([^\0]*)\0.*?size: (\d+)\t[^\n]*\n", re.DOTALL)


class NotTrackedError(Exception):
    """The message completes "The changes of a command are not tracked, because" in a warning."""


class NoRepositoryError(NotTrackedError):
    pass


class CommandChange(NamedTuple):
    path: str
    before: DiskFile | None
    after: DiskFile | None
    # The outermost ancestor of a created file that may not have existed before.
    created_directory: str | None


class _Entry(NamedTuple):
    # None if the path does not exist.
    status: os.stat_result | None
    # Also None for a symlink, a directory, and an unreadable or too large file.
    file: DiskFile | None

    @property
    def is_unsupported(self) -> bool:
        return self.status is not None and self.file is None


class GitSnapshot:
    """The files below `directory`, which is a real path. Ignored files are not included."""

    def __init__(self, directory: str, env: Mapping[str, str]) -> None:
        self._directory = directory
        self._env = {name: value for name, value in env.items() if not name.startswith("GIT_")}
        self._private_directory: str | None = None
        self._started_at_ns = time.time_ns() - _CLOCK_TICK_NANOSECONDS
        # The paths that differ from the index. Git has the content of all others.
        self._entries: dict[str, _Entry] = {}
        self._untracked_directories: list[str] = []

    async def capture(self) -> None:
        arguments = ["rev-parse", "--show-object-format", "--path-format=absolute"]
        arguments += ["--show-toplevel", "--git-dir", "--git-common-dir"]
        try:
            output = await self._run_git(*arguments)
        except NotTrackedError:
            raise NoRepositoryError(f"{self._directory} is not in a git repository") from None
        await run_sync(self._create_private_repository, os.fsdecode(output))
        dirty_paths, untracked = await anyio.gather(
            self._list_dirty_paths(),
            self._list_paths("ls-files", "--others", "--exclude-standard", "--directory"),
        )
        self._untracked_directories = untracked
        self._entries = await run_sync(_read_entries, dirty_paths, {}) | self._entries

    def refresh_file(self, path: str) -> None:
        """Makes the current content of `path` its content before the command. Blocking."""
        if Path(path).is_relative_to(self._directory):
            self._entries = self._entries | {path: _read_entry(path, None)}

    async def find_changes(self) -> tuple[list[CommandChange], list[str]]:
        """Returns the changes since `capture`, and the changed paths that cannot be restored."""
        paths = {*await self._list_dirty_paths(), *self._entries}
        before = self._entries
        after = await run_sync(_read_entries, paths, before)
        paths = {path for path in paths if after[path] is not before.get(path)}
        if len(paths) > MAX_CHANGED_FILES:
            raise NotTrackedError(f"it changed more than {MAX_CHANGED_FILES} files")
        committed = await self._read_committed(paths - before.keys())
        skipped_paths = {
            path
            for path in paths
            if after[path].is_unsupported
            or (before[path].is_unsupported if path in before else committed.get(path, ()) is None)
        }
        old_files = {path: entry.file for path, entry in before.items()} | committed
        changes = [
            CommandChange(path, old, new, None if old else self._find_created_directory(path))
            for path in sorted(paths - skipped_paths)
            if disk.are_different(old := old_files.get(path), new := after[path].file)
        ]
        # A new path with an old time and unknown content was ignored before, or was moved here from
        # where the snapshot does not reach. Reverting its "creation" would delete the user's file.
        known_contents = {change.before.data for change in changes if change.before}
        for path, old, new, _ in changes:
            status = after[path].status
            is_old = status and status.st_mtime_ns < self._started_at_ns
            if not old and new and is_old and new.data not in known_contents:
                skipped_paths.add(path)
        return [item for item in changes if item.path not in skipped_paths], sorted(skipped_paths)

    def close(self) -> None:
        """Blocking."""
        if self._private_directory:
            shutil.rmtree(self._private_directory, ignore_errors=True)

    def _create_private_repository(self, rev_parse_output: str) -> None:
        object_format, work_tree, git_directory, common_directory, *_ = rev_parse_output.split("\n")
        self._private_directory = tempfile.mkdtemp(prefix="gemini-broker-")
        root = Path(self._private_directory)
        for name in ("refs", "info"):
            (root / name).mkdir()
        (root / "HEAD").write_text("ref: refs/heads/main\n")
        (root / "config").write_text(
            "[core]\nrepositoryFormatVersion = 1\nfsmonitor = false\n"
            f"[extensions]\nobjectFormat = {object_format}\n"
        )
        sources = {"index": git_directory, "info/exclude": common_directory}
        sources |= {path.name: git_directory for path in Path(git_directory).glob("sharedindex.*")}
        for name, directory in sources.items():
            with suppress(FileNotFoundError):
                # Git compares the index's modification time with those of the files.
                shutil.copy2(Path(directory, name), root / name)
        (root / "objects").mkdir()
        self._env |= {
            "GIT_DIR": str(root),
            "GIT_WORK_TREE": work_tree,
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.path.join(common_directory, "objects"),
            "GIT_LITERAL_PATHSPECS": "1",
        }

    async def _list_dirty_paths(self) -> set[str]:
        modified, untracked = await anyio.gather(
            self._list_paths("diff-files", "--name-only", "--relative", "--ignore-submodules"),
            self._list_paths("ls-files", "--others", "--exclude-standard"),
        )
        return {*modified, *untracked}

    async def _list_paths(self, *arguments: str) -> list[str]:
        names = os.fsdecode(await self._run_git(*arguments, "-z")).split("\0")[:-1]
        return [os.path.normpath(os.path.join(self._directory, name)) for name in names]

    async def _read_committed(self, paths: set[str]) -> dict[str, DiskFile | None]:
        """Returns the files for those of `paths` that are in the index. None if unsupported."""
        if not paths:
            return {}
        listing = await self._run_git("ls-files", "--stage", "--debug", "-z", "--", *paths)
        files: dict[str, DiskFile | None] = {}
        entries = []
        for mode, object_id, name, size in _INDEX_ENTRY.findall(listing):
            path = os.path.normpath(os.path.join(self._directory, os.fsdecode(name)))
            if path in paths:
                files[path] = None
                if stat.S_ISREG(int(mode, 8)) and int(size) <= disk.MAX_FILE_BYTES:
                    entries.append((path, object_id, int(size), stat.S_IMODE(int(mode, 8))))
        _require_total_size(sum(size for _, _, size, _ in entries))
        if entries:
            object_ids = b"".join(object_id + b"\n" for _, object_id, _, _ in entries)
            blobs = io.BytesIO(await self._run_git("cat-file", "--batch", stdin=object_ids))
        for path, _, size, mode in entries:
            if (blob_size := blobs.readline().split()[-1]).isdigit():
                blob = blobs.read(int(blob_size) + 1)[:-1]
                # The index has the size on disk, which differs after a filter such as LFS.
                data = blob if len(blob) == size else blob.replace(b"\n", b"\r\n")
                files[path] = DiskFile(data, mode) if len(data) == size else None
        return files

    def _find_created_directory(self, path: str) -> str | None:
        """A directory that has files in the index is not empty after a revert, and so is kept."""
        parts = Path(path).relative_to(self._directory).parts
        if len(parts) == 1 or any(map(Path(path).is_relative_to, self._untracked_directories)):
            return None
        return os.path.join(self._directory, parts[0])

    async def _run_git(self, *arguments: str, stdin: bytes | None = None) -> bytes:
        try:
            result = await anyio.run_process(
                [require_executable("git", self._env), *arguments],
                input=stdin,
                stdin=None if stdin else DEVNULL,  # Without the daemon, stdin is the editor's pipe.
                cwd=self._directory,
                env=self._env,
            )
        except (OSError, CalledProcessError) as error:
            raise NotTrackedError(f"`git {arguments[0]}` failed") from error
        return result.stdout


def _read_entries(paths: set[str], known: dict[str, _Entry]) -> dict[str, _Entry]:
    """Returns the entry in `known` for a path that has not been modified."""
    entries, total_size = {}, 0
    for path in paths:
        check_cancelled()
        entry = entries[path] = _read_entry(path, known.get(path))
        total_size += len(entry.file.data) if entry.file else 0
        _require_total_size(total_size)
    return entries


def _read_entry(path: str, known: _Entry | None) -> _Entry:
    status = file = None
    with suppress(OSError):
        status = os.lstat(path)
    if known and _get_signature(known.status) == _get_signature(status):
        return known
    if status and stat.S_ISREG(status.st_mode):
        with suppress(OSError):
            file = disk.read_file(path)
    return _Entry(status, file)


def _get_signature(status: os.stat_result | None) -> tuple[int, ...]:
    return (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) if status else ()


def _require_total_size(size: int) -> None:
    if size > MAX_TOTAL_BYTES:
        raise NotTrackedError(f"the files to compare exceed {MAX_TOTAL_BYTES // 2**20} MB")

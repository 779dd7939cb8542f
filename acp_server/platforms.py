"""The differences between Linux, macOS and Windows. See docs/platforms.md.

The stdio proxy imports this module, so every import that Python has not already made is lazy.
"""

import os
import sys
import time
lazy import _socket
lazy import fcntl
lazy import msvcrt
lazy import select
lazy import shlex
lazy import signal
lazy import socket
lazy import struct
lazy import subprocess
lazy from collections.abc import Mapping

lazy import psutil

_WINDOWS_EXECUTABLE_EXTENSIONS = (".com", ".exe", ".bat", ".cmd")
_WINDOWS_REPLACE_ATTEMPTS = 20
_WINDOWS_POLL_SECONDS = 0.05
_NETWORK_FILE_SYSTEMS = frozenset(
    """afpfs afs beegfs ceph cifs fuse.ceph fuse.ceph-fuse fuse.glusterfs fuse.sshfs gfs2 gpfs
    lustre nfs nfs4 ocfs2 smb3 smbfs webdav""".split()  # noqa: SIM905
)
_LOCAL_LOCK_OPTIONS = frozenset({"nolock", "local_lock=all", "local_lock=posix", "nobrl"})


def is_windows() -> bool:
    return sys.platform == "win32"


# Users and directories


def get_user_id() -> int:
    """Returns 0 on Windows, which has no numeric user ids."""
    if sys.platform == "win32":
        return 0
    return os.getuid()


def get_peer_user_id(connection: socket.socket) -> int:
    """Returns the user id of the process at the other end of the Unix socket `connection`."""
    if sys.platform == "linux":
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    else:
        credentials = connection.getsockopt(0, 1, 76)  # SOL_LOCAL, LOCAL_PEERCRED
    # The uid is the second field both of Linux's `ucred` and of BSD's `xucred`.
    return int(struct.unpack_from("2I", credentials)[1])


def get_hostname() -> str:
    if sys.platform == "win32":
        return os.environ.get("COMPUTERNAME") or socket.gethostname()
    return os.uname().nodename


def get_user_home(env: Mapping[str, str]) -> str:
    """Returns the home directory that Node.js finds in `env`. On Windows it ignores HOME."""
    return env.get("USERPROFILE" if is_windows() else "HOME") or os.path.expanduser("~")


def get_base_directory(xdg_variable: str, xdg_default: str) -> str:
    """Returns the directory that `xdg_variable` names, or else the platform's default."""
    if os.path.isabs(directory := os.environ.get(xdg_variable, "")):
        return directory
    if is_windows():
        return os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local")
    return os.path.expanduser(xdg_default)


def get_gemini_system_directory() -> str:
    return {
        "darwin": "/Library/Application Support/GeminiCli",
        "win32": r"C:\ProgramData\gemini-cli",
    }.get(sys.platform, "/etc/gemini-cli")


def normalize_project_path(path: str) -> str:
    """Returns `path` as Gemini's project registry stores it: in lower case on Windows alone."""
    return path.lower() if is_windows() else path


# Programs


def find_executable(name: str, search_path: str | None) -> str | None:
    """Returns the executable `name`, from the absolute entries of `search_path` if it is no path.

    It never searches the current directory, which is an untrusted workspace. `shutil.which` and
    CreateProcess do on Windows, and a relative entry in PATH does on every platform.
    """
    if os.path.dirname(name):
        paths = [name]
    else:
        entries = (os.defpath if search_path is None else search_path).split(os.pathsep)
        directories = (entry.strip('"') for entry in entries) if is_windows() else entries
        paths = [os.path.join(entry, name) for entry in directories if os.path.isabs(entry)]
    # npm installs a shell script without an extension, which Windows cannot run, beside each shim.
    needs_extension = is_windows() and not name.lower().endswith(_WINDOWS_EXECUTABLE_EXTENSIONS)
    for path in paths:
        for extension in _WINDOWS_EXECUTABLE_EXTENSIONS if needs_extension else ("",):
            if os.access(path + extension, os.X_OK) and os.path.isfile(path + extension):
                return path + extension
    return None


def require_executable(name: str, env: Mapping[str, str]) -> str:
    """Returns `find_executable` for the PATH in `env`, or raises `FileNotFoundError`."""
    if path := find_executable(name, env.get("PATH")):
        return path
    raise FileNotFoundError(f"{name} is not on PATH.")


def is_batch_file(path: str) -> bool:
    return is_windows() and path.lower().endswith((".bat", ".cmd"))


def split_command_line(command_line: str) -> list[str]:
    """Splits like a POSIX shell, except that on Windows a backslash is no escape character."""
    return shlex.split(command_line.replace("\\", "\\\\") if is_windows() else command_line)


# Processes and signals


def start_process_group(
    command: list[str], cwd: str, env: Mapping[str, str], umask: int
) -> subprocess.Popen[bytes]:
    """Starts `command` with unbuffered pipes, in a new group that Ctrl-C does not reach."""
    creation_flags = 0
    if sys.platform == "win32":
        creation_flags = subprocess.CREATE_NEW_PROCESS_GROUP
    if is_windows():
        # Even in an untrusted `cwd`, Gemini runs `git` and an npm shim runs `node`.
        env = {**env, "NoDefaultCurrentDirectoryInExePath": "1"}
    return subprocess.Popen(
        command,
        cwd=cwd,
        env=env,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        creationflags=creation_flags,
        process_group=None if is_windows() else 0,
        umask=-1 if is_windows() else umask,
    )


def stop_process_group(leader_pid: int, *, force: bool) -> None:
    """Sends SIGTERM, or SIGKILL if `force`. On Windows it kills the leader and its descendants."""
    if sys.platform == "win32":
        kill_processes(list_process_tree(leader_pid))
        return
    try:  # noqa: SIM105 - contextlib is slow to import
        os.killpg(leader_pid, signal.SIGKILL if force else signal.SIGTERM)
    except ProcessLookupError, PermissionError:  # macOS gives EPERM for a group of zombies.
        pass


def list_process_tree(pid: int) -> list[psutil.Process]:
    """Returns the process `pid` and its descendants, or nothing if it has exited."""
    try:
        process = psutil.Process(pid)
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def kill_processes(processes: list[psutil.Process]) -> None:
    for process in processes:
        try:
            process.kill()
        except psutil.Error:
            continue


def list_stop_signals() -> list[signal.Signals]:
    if sys.platform == "win32":
        return [signal.SIGINT, signal.SIGTERM]
    return [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def interrupt_main_thread() -> None:
    """Makes the main thread run its SIGINT handler."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)  # `os.kill` would terminate the process.
    else:
        os.kill(os.getpid(), signal.SIGINT)


def receive_interruptibly(connection: _socket.socket, max_bytes: int) -> bytes:
    """Calls `recv`. On Windows no signal interrupts that, so it first polls until there is data."""
    while is_windows() and not select.select([connection], [], [], _WINDOWS_POLL_SECONDS)[0]:
        pass
    return connection.recv(max_bytes)


# Files


def replace_file(source: str, target: str | os.PathLike[str]) -> None:
    """Calls `os.replace`. It retries on Windows, where that fails while `target` is open."""
    for _ in range(_WINDOWS_REPLACE_ATTEMPTS if is_windows() else 0):
        try:
            return os.replace(source, target)
        except PermissionError:
            time.sleep(_WINDOWS_POLL_SECONDS)
    return os.replace(source, target)


def lock_file(descriptor: int) -> None:
    """Waits for an exclusive lock, which closing `descriptor` releases."""
    if sys.platform == "win32":
        while not try_lock_byte(descriptor, 0):
            time.sleep(_WINDOWS_POLL_SECONDS)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def try_lock_byte(descriptor: int, offset: int) -> bool:
    """Locks the byte at `offset`. Returns False if another process, on any host, has locked it."""
    try:
        if sys.platform == "win32":
            os.lseek(descriptor, offset, os.SEEK_SET)
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, offset)
    except BlockingIOError, PermissionError:
        return False
    return True


def unlock_byte(descriptor: int, offset: int) -> None:
    if sys.platform == "win32":
        os.lseek(descriptor, offset, os.SEEK_SET)
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
    else:
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, offset)


def is_on_network_file_system(path: str) -> bool:
    if is_windows():
        return os.path.realpath(path).startswith("\\\\")  # A mapped drive resolves to a UNC path.
    return _find_mount(path)[0] in _NETWORK_FILE_SYSTEMS


def has_host_local_locks(path: str) -> bool:
    """Returns whether other hosts can write to `path` without seeing this host's locks on it."""
    if is_windows():
        return False
    file_system, options = _find_mount(path)
    has_local_locks = file_system == "fuse.sshfs" or not _LOCAL_LOCK_OPTIONS.isdisjoint(options)
    return file_system in _NETWORK_FILE_SYSTEMS and has_local_locks


def _find_mount(path: str) -> tuple[str, list[str]]:
    """Returns the type and the mount options of the file system of `path`, which need not exist."""
    try:
        mounts = {mount.mountpoint: mount for mount in psutil.disk_partitions(all=True)}
    except OSError:  # A chroot without /proc.
        return "", []
    path = os.path.realpath(path)
    while path not in mounts and path != os.path.dirname(path):
        path = os.path.dirname(path)
    return (mounts[path].fstype, mounts[path].opts.split(",")) if path in mounts else ("", [])

"""The paths of the broker's files. The stdio proxy imports this module, so it has few imports."""

import os
import zlib

from acp_server import __version__, platforms

_APP_NAME = "gemini-broker"
# The longest socket path on macOS; Linux allows four bytes more.
_MAX_SOCKET_PATH_BYTES = 103

# Relative to a repository's root.
WORKTREES_DIRECTORY = os.path.join(".gemini", "worktrees")


def _get_user_directory(xdg_variable: str, xdg_default: str) -> str:
    base_directory = platforms.get_base_directory(xdg_variable, xdg_default)
    return os.path.normpath(os.path.join(base_directory, _APP_NAME))


def get_config_file() -> str:
    return os.path.join(_get_user_directory("XDG_CONFIG_HOME", "~/.config"), "config.toml")


def get_data_path(*parts: str) -> str:
    return os.path.join(_get_user_directory("XDG_DATA_HOME", "~/.local/share"), *parts)


def get_log_file() -> str:
    return get_data_path("logs", "broker.log")


def get_socket_path() -> str:
    """Returns the daemon's socket path, which depends on the version and the user directories."""
    checksum = zlib.crc32(os.fsencode(get_config_file() + get_data_path()))
    relative_path = f"{_APP_NAME}-{platforms.get_user_id()}/{__version__}-{checksum:08x}.sock"
    runtime_directory = os.environ.get("XDG_RUNTIME_DIR", "")
    path = os.path.join(runtime_directory, relative_path)
    is_usable = (
        len(os.fsencode(path)) <= _MAX_SOCKET_PATH_BYTES
        and os.path.isabs(runtime_directory)
        and os.access(runtime_directory, os.W_OK)
    )
    return path if is_usable else os.path.join("/tmp", relative_path)


def find_gemini_executable(search_path: str) -> str | None:
    """Returns the first `gemini` in `search_path` that is not a symlink to the broker."""
    for directory in search_path.split(os.pathsep):
        executable = platforms.find_executable("gemini", directory)
        if executable and os.path.basename(os.path.realpath(executable)) != _APP_NAME:
            return executable
    return None


def make_private_directory(path: str) -> None:
    """Creates a directory with mode 0700. Raises `PermissionError` if another user owns it."""
    os.makedirs(path, mode=0o700, exist_ok=True)
    if platforms.is_windows():  # It inherits the ACL of the user's profile.
        return
    if {os.lstat(path).st_uid, os.stat(path).st_uid} != {platforms.get_user_id()}:
        raise PermissionError(f"{path} belongs to another user. Remove it, or have it removed.")
    if os.stat(path).st_mode & 0o077:
        os.chmod(path, 0o700)


def make_data_directory(*parts: str) -> str:
    make_private_directory(get_data_path())
    os.makedirs(get_data_path(*parts), mode=0o700, exist_ok=True)
    return get_data_path(*parts)

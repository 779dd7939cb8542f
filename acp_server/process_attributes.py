"""The inherited attributes of a process: its umask, niceness and soft resource limits.

An agent gets those of its client, never those of the client that started the daemon. They are
passed as one string of integers. The stdio proxy imports this module, so it has few imports.
`python process_attributes.py ATTRIBUTES COMMAND...` runs a command with them. It then has no access
to the package, so this module does not use `acp_server.platforms`.
"""

import os
import sys
lazy import resource


def read_current() -> str:
    umask = os.umask(0o077)
    os.umask(umask)
    return " ".join([str(umask), *_read_limits()])


def _list_limit_ids() -> list[int]:
    return sorted({getattr(resource, name) for name in dir(resource) if name.startswith("RLIMIT_")})


def _read_limits() -> list[str]:
    if sys.platform == "win32":
        return []
    soft_limits = [resource.getrlimit(limit)[0] for limit in _list_limit_ids()]
    return [str(value) for value in (os.getpriority(os.PRIO_PROCESS, 0), *soft_limits)]


def get_umask(attributes: str) -> int:
    return int(attributes.partition(" ")[0])


def wrap_command(command: list[str], attributes: str) -> list[str]:
    """Returns a command that runs `command` with the niceness and limits in `attributes`."""
    if attributes.split()[1:] == _read_limits():
        return command
    return [sys.executable, "-I", "-S", __file__, attributes, *command]


def _apply_attributes(attributes: str) -> None:
    """Without privileges, niceness cannot be lowered and a limit cannot exceed the hard limit."""
    if sys.platform == "win32":
        return
    _, niceness, *soft_limits = map(int, attributes.split())
    for limit, soft_limit in zip(_list_limit_ids(), soft_limits, strict=True):
        hard_limit = resource.getrlimit(limit)[1]
        try:
            resource.setrlimit(limit, (soft_limit, hard_limit))
        except ValueError:
            resource.setrlimit(limit, (hard_limit, hard_limit))
    if niceness > os.getpriority(os.PRIO_PROCESS, 0) or os.geteuid() == 0:
        os.setpriority(os.PRIO_PROCESS, 0, niceness)


if __name__ == "__main__":
    _apply_attributes(sys.argv[1])
    os.execv(sys.argv[2], sys.argv[2:])

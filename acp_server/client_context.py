"""What the broker knows about one client: its process, environment, settings and sign-in."""

from collections.abc import Callable
from typing import NamedTuple

from acp_server import hello, settings
from acp_server.protocol.content import Json, get_nested


class SignIn(NamedTuple):
    """The result of a client's `authenticate` or `logout`. It applies to that client alone."""

    method: str | None = None
    env: tuple[tuple[str, str], ...] = ()
    signed_out: bool = False
    # The methods and parameters to send to each new process of an agent other than Gemini.
    requests: tuple[tuple[str, Json], ...] = ()


class Unattended(NamedTuple):
    """The limits for the turns of a client that has no user to ask, such as `exec`."""

    # What may run: low reads, medium also edits, high does anything.
    level: str
    backend: str | None = None
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    # Each is `TOOL` or `TOOL(PREFIX)`, and allows more than `level`.
    allow_rules: tuple[str, ...] = ()


class Workspace(NamedTuple):
    cwd: str
    additional_directories: tuple[str, ...] = ()


class ClientContext:
    def __init__(self, hello_line: bytes) -> None:
        """Reads the broker's settings file."""
        self.pid, self.process_attributes, self.cwd, args, self.env = hello.decode(hello_line)
        self.is_editor = any(flag in args for flag in hello.ACP_FLAGS)
        self.daemon_error = self.env.pop(hello.DAEMON_ERROR_VARIABLE, None)
        args = [arg for arg in args if arg not in (*hello.ACP_FLAGS, hello.NO_DAEMON)]
        # With the flag, as opposed to the setting, the client lists only that agent's sessions.
        self.has_agent_flag = any(arg.partition("=")[0] == "--agent" for arg in args)
        # Becomes the response to the client's requests, which is where an editor shows errors.
        self.settings_error: settings.SettingsError | None = None
        try:
            self.settings, self.agent_args = settings.load_settings(self.env, args)
        except settings.SettingsError as error:
            self.settings, self.agent_args = settings.Settings(), []
            self.settings_error, self.is_editor = error, False
        self.capabilities: Json = {}
        self.sign_in = SignIn()
        self.unattended: Unattended | None = None
        self.report_progress: Callable[[str], None] = lambda message: None

    @property
    def gemini_args(self) -> list[str]:
        """`agent_args` are flags of the client's default agent, which may be another one."""
        return [] if self.settings.agent else self.agent_args

    def has_capability(self, *path: str) -> bool:
        return get_nested(self.capabilities, *path) not in (None, False)

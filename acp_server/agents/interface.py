"""What the core needs of a kind of agent. A driver returns values, and never sees a session."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from acp_server.client_context import ClientContext, Workspace
from acp_server.errors import UnsupportedError
from acp_server.processes.agent_connection import AgentConnection, MessageListener
from acp_server.processes.spawn import LaunchSpec
from acp_server.protocol.config_options import ConfigOptions
from acp_server.protocol.content import Json
from acp_server.storage.records import SessionRecord, TurnRecord

# The id of the broker's config option that chooses a session's agent.
AGENT_OPTION_ID = "agent"

type HistoryReader = Callable[[], Awaitable[bytes]]


class SessionSetup(NamedTuple):
    """Whose environment, directories and MCP servers a session runs with."""

    context: ClientContext
    workspace: Workspace
    # The parameters of the request with which that client opened the session.
    params: Json


class Retention(NamedTuple):
    max_age_seconds: float | None
    max_count: int | None


class OpenedSession(NamedTuple):
    # The agent's response, whose unknown fields are passed to the client.
    response: Json
    options: ConfigOptions
    retention: Retention | None = None


class InterruptedTurn(NamedTuple):
    record: TurnRecord
    updates: list[Json]


class Prompt(NamedTuple):
    context: ClientContext
    params: Json
    # The turns that were cancelled or failed since the last completed one.
    interrupted_turns: list[InterruptedTurn]


class ConsentRequest(NamedTuple):
    """A permission request that must be answered before a prompt or a change of an option."""

    # Requests with the same key are asked once.
    key: str
    params: Json


class Notification(NamedTuple):
    """An event for the session's clients."""

    method: str
    params: Json


class HistoryEntry(NamedTuple):
    """An event with bytes for the stored history, from which the driver restores the session."""

    data: bytes


type DriverEvent = Notification | HistoryEntry


class ExternalTurn(NamedTuple):
    """A turn that the agent ran without the broker, as the updates that would have shown it."""

    prompt: list[Json]
    updates: list[Json]
    # Brings the stored history up to the end of this turn.
    history_entry: bytes


class ExternalEdits(NamedTuple):
    # The first stored message that a rewind has removed. The history has the id as text.
    rewound_message_id: str | None
    new_turns: list[ExternalTurn]


class ExternalChanges(NamedTuple):
    changed_records: list[SessionRecord]
    # None if no session has been removed since the last call.
    existing_ids: set[str] | None


class SessionDriver(ABC):
    """Runs one session in its agent. It outlives the agent's processes."""

    # Empty until the agent has assigned one.
    agent_session_id: str

    @abstractmethod
    async def get_launch_spec(self, setup: SessionSetup) -> LaunchSpec: ...

    @abstractmethod
    def get_sidecar_directory(self, setup: SessionSetup) -> str:
        """Runs in a thread."""

    @abstractmethod
    async def open_session(
        self, agent: AgentConnection, setup: SessionSetup, read_history: HistoryReader | None
    ) -> OpenedSession:
        """Creates the session in `agent`, or restores it if `read_history` is given."""

    @abstractmethod
    async def close_session(self, agent: AgentConnection) -> None: ...

    @abstractmethod
    async def set_option(
        self,
        agent: AgentConnection,
        options: ConfigOptions,
        option_id: str,
        value: Any,
        params: Json,
    ) -> ConfigOptions:
        """Returns `options` after the change. `params` has the request's other fields."""

    @abstractmethod
    def merge_options(self, options: ConfigOptions, reported: ConfigOptions) -> ConfigOptions:
        """Returns `options` after the agent's `config_option_update` with `reported`."""

    @abstractmethod
    async def run_prompt(self, agent: AgentConnection, prompt: Prompt) -> Json:
        """Returns the response to `session/prompt`."""

    # The remaining methods are optional.

    def translate_notification(self, method: str, params: Json) -> list[DriverEvent]:
        return [Notification(method, params)]

    def check_client(self, context: ClientContext) -> None:  # noqa: B027
        """Raises if the open session cannot run prompts for `context`."""

    def restrict_options(self, options: ConfigOptions) -> ConfigOptions:
        """Returns `options` without the choices that the agent would refuse."""
        return options

    def normalize_value(self, option_id: str, value: Any) -> Any:
        """Returns the option's own spelling of `value`."""
        return value

    def prepare_choice(self, options: ConfigOptions, option_id: str, value: Any) -> ConfigOptions:
        """Returns the options against which `value` is validated, or raises with a reason."""
        return options

    def get_consent_request(
        self, context: ClientContext, choice: tuple[str, Any] | None = None
    ) -> ConsentRequest | None:
        """Returns what to ask before a prompt, or before the `choice` of option id and value."""
        return None

    async def apply_consent(self, agent: AgentConnection, key: str, option_id: str | None) -> bool:
        """Applies the answer. Returns True if it only takes effect in a new process."""
        return False

    def pop_notices(self) -> list[Json]:
        """Returns the notices to show at the start of a turn, each one once."""
        return []

    def handle_history_cut(self) -> None:  # noqa: B027
        """Called without a process, after turns have been removed from the stored history."""

    async def save_state(self, agent: AgentConnection) -> bool:
        """Returns whether the next `open_session` will restore all that the open session has."""
        return False

    async def has_external_changes(self, agent: AgentConnection) -> bool:
        """Returns whether another program may have added turns since `open_session`."""
        return False


class ExternalSessions(ABC):
    """The sessions in an agent's own files. All methods run in a thread."""

    @abstractmethod
    def find_changes(
        self, context: ClientContext, get_update_times: Callable[[], dict[str, float | None]]
    ) -> ExternalChanges:
        """Returns the changes since the last call. See `SessionRepository.get_update_times`."""

    @abstractmethod
    def read_edits(self, context: ClientContext, session_id: str, history: bytes) -> ExternalEdits:
        """Returns how the session in the files differs from the stored `history`."""

    @abstractmethod
    def match_prompts(self, history: bytes, prompts: list[list[Json]]) -> list[str | None]:
        """Returns the id that each of a session's prompts has in `history`, if it is there."""

    @abstractmethod
    def build_history_cut(self, history: bytes, message_id: str) -> bytes:
        """Returns the history entry that returns the session to its state before that message."""

    @abstractmethod
    def delete_files(self, context: ClientContext, session_id: str) -> None: ...


class Agent(ABC):
    """A kind of agent."""

    # Its sessions are stored and listed under this name.
    name: str
    title: str
    external_sessions: ExternalSessions | None = None
    # Whether a session can be restored from a prefix of its stored history.
    supports_rewind = False
    # Whether it announces each command to the broker, and makes no request between turns.
    has_bridge = False

    def describe(self) -> Json:
        return {"name": self.name, "title": self.title, "supportsRewind": self.supports_rewind}

    def require_cut_point(self, history: bytes) -> None:  # noqa: B027
        """Raises unless a session can be restored from `history`, which ends after a turn."""

    def prepare_fork(self, parent: SessionRecord, record: SessionRecord) -> None:  # noqa: B027
        """Adds to `record` what its driver needs to continue from the end of `parent`."""

    @abstractmethod
    def create_driver(self, record: SessionRecord) -> SessionDriver:
        """The driver keeps what must be stored with the session in `record.driver_state`."""

    @abstractmethod
    async def get_launch_spec(self, context: ClientContext) -> LaunchSpec:
        """Returns the process for requests that name no session."""

    def predict_launch(self, context: ClientContext) -> LaunchSpec | None:
        """Returns a process that a client which has just connected will need. Runs in a thread."""
        return None

    @abstractmethod
    async def describe_capabilities(self, context: ClientContext) -> Json:
        """Returns `agentCapabilities` and `authMethods` for the response to `initialize`."""

    @abstractmethod
    async def authenticate(
        self, context: ClientContext, params: Json, listener: MessageListener
    ) -> None:
        """`listener` receives the agent's questions to the user."""

    async def add_setup_request(self, context: ClientContext, method: str, params: Json) -> None:
        """Applies a request that changes a whole process, to this client's processes alone."""
        raise UnsupportedError(f"Method not found: {self.title} does not support {method}.")

    async def prepare_process(self, context: ClientContext, agent: AgentConnection) -> None:  # noqa: B027
        """Called before a request is forwarded to the process of `get_launch_spec`."""

    @abstractmethod
    async def get_auth_status(self, context: ClientContext) -> Json: ...

    @abstractmethod
    async def log_out(self, context: ClientContext) -> None: ...

    @abstractmethod
    async def get_login_command(self, context: ClientContext) -> list[str]:
        """Returns the command that starts the agent in a terminal, where a user can sign in."""

    async def get_login_env(self, context: ClientContext) -> dict[str, str]:
        """Returns the variables to add for `get_login_command`."""
        return {}

    @abstractmethod
    async def list_models(self, context: ClientContext, *, refresh: bool) -> Json: ...

    @abstractmethod
    async def list_tools(self, context: ClientContext) -> list[str]: ...

    @abstractmethod
    async def run_diagnostics(self, context: ClientContext) -> list[Json]:
        """Returns `doctor`'s findings, with `name`, `status` (ok, warn, fail) and `detail`."""


class AgentResolver(ABC):
    """The agents, as one client's settings and environment define them."""

    gemini: Agent

    @abstractmethod
    def get_default(self, context: ClientContext) -> Agent: ...

    @abstractmethod
    def find_agent(self, context: ClientContext, name: str) -> Agent | None: ...

    @abstractmethod
    def list_available(self, context: ClientContext) -> list[Agent]:
        """Returns those that are installed or configured. Runs in a thread."""

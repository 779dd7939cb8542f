"""The parameters of a client's requests. Unknown fields are ignored here and forwarded."""

import os
import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from acp_server.errors import InvalidInputError, SessionNotFoundError
from acp_server.protocol.content import Json
from acp_server.protocol.validation import FieldError, convert_json

MAX_LINGER_SECONDS = 24 * 3600
# An id becomes part of a path, so one of another shape cannot name a session.
_SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,127}")
_INVALID_PATH_CHARACTER = re.compile("[\0\ud800-\udfff]")


class Params(msgspec.Struct, rename="camel"):
    pass


def parse_params[T: Params](params: Json, schema: type[T]) -> T:
    try:
        return convert_json(params, schema)
    except FieldError as error:
        raise InvalidInputError(f"{error}.") from None


class _Meta[T](Params):
    broker: T | None = None


class _WithMeta[T](Params):
    meta: _Meta[T] | None = field(default=None, name="_meta")

    @property
    def extension(self) -> T | None:
        """`_meta.broker`."""
        return self.meta.broker if self.meta else None


class AnySessionParams(Params):
    """For the methods that succeed if the session does not exist."""

    session_id: str


class SessionParams(AnySessionParams):
    def __post_init__(self) -> None:
        if not _SESSION_ID.fullmatch(self.session_id):
            raise SessionNotFoundError(self.session_id)


class UnattendedParams(Params):
    level: Literal["low", "medium", "high"]
    backend: Literal["acp", "headless"] | None = None
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] | None = None
    allow_rules: tuple[str, ...] | None = None


class _InitializeExtension(Params):
    unattended: UnattendedParams | None = None


class InitializeParams(_WithMeta[_InitializeExtension], kw_only=True):
    protocol_version: int
    client_capabilities: dict[str, Any] | None = None


class AuthenticateParams(Params):
    method_id: str


class _NameValue(Params):
    name: str
    value: str


class _StdioServer(Params):
    name: str
    command: str
    args: list[str]
    env: list[_NameValue]


class _RemoteServer(Params):
    name: str
    url: str
    headers: list[_NameValue]


class WorkspaceParams(Params):
    cwd: str
    additional_directories: list[str] | None = None

    def require_directories(self) -> None:
        """Reads the disk."""
        additional = (("additionalDirectories", path) for path in self.additional_directories or [])
        for name, path in [("cwd", self.cwd), *additional]:
            if not os.path.isdir(require_absolute_path(path, name)):
                raise InvalidInputError(f"{name}: there is no directory {path}.")


class OptionsParams(WorkspaceParams):
    session_id: str | None = None


class InitialOption(Params):
    config_id: str
    value: Any
    type: str | None = None

    def __post_init__(self) -> None:
        expected = {None: str, "id": str, "boolean": bool}.get(self.type, object)
        if not isinstance(self.value, expected):
            raise ValueError(f"expected a `{expected.__name__}` as `value`")


class _SystemPromptBlock(Params):
    type: Literal["text"]
    text: str


class SystemPrompt(Params):
    mode: Literal["append", "override"]
    content: Annotated[list[_SystemPromptBlock], Meta(min_length=1)]


class OpenParams(WorkspaceParams):
    mcp_servers: list[dict[str, Any]] | None = None
    config_options: list[InitialOption] | None = None
    system_prompt: SystemPrompt | None = None

    def __post_init__(self) -> None:
        option_ids = [option.config_id for option in self.config_options or []]
        if len(set(option_ids)) < len(option_ids):
            raise InvalidInputError("configOptions has two entries with the same configId.")
        for index, server in enumerate(self.mcp_servers or []):
            schema = _RemoteServer if server.get("type") in ("http", "sse") else _StdioServer
            try:
                convert_json(server, schema, f"mcpServers[{index}]")
            except FieldError as error:
                raise InvalidInputError(f"{error}.") from None


class ReopenParams(OpenParams, kw_only=True):
    session_id: str

    def __post_init__(self) -> None:
        SessionParams(session_id=self.session_id)
        super().__post_init__()


class ForkParams(ReopenParams, kw_only=True):
    cursor_id: str | None = None


class _Block(Params, tag_field="type"):
    pass


class _TextBlock(_Block, tag="text"):
    text: str


class _ImageBlock(_Block, tag="image"):
    data: str
    mime_type: str


class _AudioBlock(_ImageBlock, tag="audio"):
    pass


class _LinkBlock(_Block, tag="resource_link"):
    uri: str
    name: str


class _Resource(Params):
    uri: str
    text: str | None = None
    blob: str | None = None

    def __post_init__(self) -> None:
        if self.text is None and self.blob is None:
            raise ValueError("expected `text` or `blob`")


class _ResourceBlock(_Block, tag="resource"):
    resource: _Resource


class _PromptExtension(Params):
    linger_seconds: Annotated[float, Meta(ge=0, le=MAX_LINGER_SECONDS)] | None = None


class PromptParams(_WithMeta[_PromptExtension], kw_only=True):
    session_id: str
    prompt: list[_TextBlock | _ImageBlock | _AudioBlock | _LinkBlock | _ResourceBlock]

    def __post_init__(self) -> None:
        if not self.prompt:
            raise InvalidInputError("prompt must have at least one block.")


class SetModelParams(SessionParams):
    model_id: str


class SetModeParams(SessionParams):
    mode_id: str


class SetConfigOptionParams(SessionParams):
    config_id: str
    value: str | bool


class SetTitleParams(SessionParams):
    title: str


class _ListExtension(Params):
    query: str | None = None
    include_empty: bool | None = None
    include_exec: bool | None = None
    include_worktrees: bool | None = None


class ListParams(_WithMeta[_ListExtension]):
    cwd: str | None = None
    cursor: str | None = None


class ModelsParams(Params):
    refresh: bool | None = None


class LiveParams(Params):
    subscribe: bool | None = None


def require_absolute_path(path: str, name: str) -> str:
    if _INVALID_PATH_CHARACTER.search(path) or not os.path.isabs(path):
        raise InvalidInputError(f"{name} must be an absolute path, not {path!r}.")
    return path

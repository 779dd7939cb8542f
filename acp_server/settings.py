"""The broker's settings: config.toml, then GEMINI_BROKER_* variables, then flags."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
lazy import tomllib

from acp_server import paths
from acp_server.errors import BrokerError
from acp_server.platforms import split_command_line

ENV_PREFIX = "GEMINI_BROKER_"
# As the value of `agent`, it selects the built-in agent over an earlier source's choice.
GEMINI = "gemini"
# The id of the agent's terminal sign-in that `login` runs.
LOGIN_METHOD_VARIABLE = ENV_PREFIX + "LOGIN_METHOD"
# Set for an agent other than Gemini, so that `ps` skips that agent's own session records.
CHILD_VARIABLE = ENV_PREFIX + "CHILD"

_BOOLEANS = {"1": True, "true": True, "yes": True, "on": True}
_BOOLEANS |= {"0": False, "false": False, "no": False, "off": False}
_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    str: "a string",
    tuple: "a list of strings",
    int: "a whole number, 0 or more",
    float: "a number above 0",
}


_AGENT_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")


class SettingsError(BrokerError):
    pass


class AgentConfig(NamedTuple):
    """An `[agents.NAME]` table. A field that is None has the preset's value."""

    name: str
    command: tuple[str, ...] | None = None
    env: tuple[tuple[str, str], ...] | None = None
    title: str | None = None
    rewind: bool | None = None
    spare_session: bool | None = None


class Settings(NamedTuple):
    """docs/settings.md describes each field."""

    gemini: str = ""
    agent: str = ""
    auto_install: bool = True
    extra_models: tuple[str, ...] = ()
    trace: bool = False
    start_timeout_seconds: float = 30.0
    silence_notice_seconds: float = 30.0
    silence_timeout_seconds: float = 600.0
    command_tracking_seconds: float = 0.3
    models_ttl_seconds: float = 3600.0
    max_backlog_mb: float = 128.0
    child_idle_seconds: float = 900.0
    max_idle_children: int = 4
    spare_child: bool = True
    session_idle_seconds: float = 900.0
    sessions_per_child: int = 64
    daemon_idle_seconds: float = 60.0
    agents: tuple[AgentConfig, ...] = ()


# The settings that also have a variable and a flag.
_FLAT_FIELDS = tuple(name for name in Settings._fields if name != "agents")


def load_settings(env: Mapping[str, str], args: Sequence[str] = ()) -> tuple[Settings, list[str]]:
    """Returns the settings, and the items of `args` that are not broker flags."""
    values = _read_config_file(Path(paths.get_config_file()))
    for name in _FLAT_FIELDS:
        variable = ENV_PREFIX + name.upper()
        if text := env.get(variable):
            values[name] = _parse_value(name, text, variable)
    agent_args = []
    arg_iterator = iter(args)
    for arg in arg_iterator:
        flag, has_value, text = arg.partition("=")
        name = flag.removeprefix("--").replace("-", "_")
        if not flag.startswith("--") or name not in _FLAT_FIELDS:
            agent_args.append(arg)
            continue
        if not has_value:
            text = "true" if _get_setting_type(name) is bool else next(arg_iterator, "")
        if not text or text.startswith("--"):
            raise SettingsError(f"{flag} needs a value.")
        values[name] = _parse_value(name, text, flag)
    if values.get("agent") == GEMINI:
        del values["agent"]
    return Settings(**values), agent_args


def find_unknown_variables(env: Mapping[str, str]) -> list[str]:
    known_names = [ENV_PREFIX + name.upper() for name in (*_FLAT_FIELDS, "gateway_token")]
    known_names += [LOGIN_METHOD_VARIABLE, CHILD_VARIABLE]
    return [name for name in env if name.startswith(ENV_PREFIX) and name not in known_names]


def _read_config_file(path: Path) -> dict[str, Any]:
    if not path.exists():
        return {}
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as UTF-8.") from None
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise SettingsError(f"Cannot read {path}: {error}") from None
    for name in table:
        if name not in Settings._fields:
            known_names = ", ".join(Settings._fields)
            raise SettingsError(
                f"Unknown setting {name!r} in {path}. The settings are: {known_names}."
            )
    agents = table.pop("agents", {})
    if not isinstance(agents, dict) or not all(isinstance(item, dict) for item in agents.values()):
        raise SettingsError(f"agents in {path} must consist of [agents.NAME] tables.")
    values = {
        name: _validate_value(name, value, f"{name} in {path}") for name, value in table.items()
    }
    return values | {"agents": tuple(_parse_agent(*item, path) for item in agents.items())}


def _parse_agent(name: str, table: dict[str, Any], path: Path) -> AgentConfig:
    """Parses `[agents.NAME]`. Error messages omit values, since `env` may contain API keys."""
    source = f"[agents.{name}] in {path}"
    if name == GEMINI:
        raise SettingsError(f"{source}: {GEMINI} is built in. Use the setting {GEMINI}.")
    if not _AGENT_NAME.fullmatch(name):
        raise SettingsError(f"{source}: a name has only letters, digits, - and _.")
    if unknown_keys := table.keys() - AgentConfig._fields[1:]:
        known_names = ", ".join(AgentConfig._fields[1:])
        raise SettingsError(
            f"Unknown key {min(unknown_keys)!r} of {source}. The keys are: {known_names}."
        )
    command, env, title, rewind, spare_session = map(table.get, AgentConfig._fields[1:])
    if isinstance(command, str):
        try:
            command = split_command_line(command)
        except ValueError as error:
            raise SettingsError(f"command of {source} is invalid: {error}.") from None
    is_valid_command = isinstance(command, list) and command and all(map(_is_os_string, command))
    is_valid_env = isinstance(env, dict) and all(
        _is_os_string(key) and "=" not in key and _is_os_string(value) for key, value in env.items()
    )
    for key, is_valid, expected in (
        ("command", is_valid_command, "a command line or a list of its words"),
        ("env", is_valid_env, "a table of strings"),
        ("title", isinstance(title, str) and title, "a string"),
        ("rewind", isinstance(rewind, bool), _TYPE_DESCRIPTIONS[bool]),
        ("spare_session", isinstance(spare_session, bool), _TYPE_DESCRIPTIONS[bool]),
    ):
        if key in table and not is_valid:
            raise SettingsError(f"{key} of {source} must be {expected}.")
    variables = None if env is None else tuple(env.items())
    argv = None if command is None else tuple(command)
    return AgentConfig(name, argv, variables, title, rewind, spare_session)


def _is_os_string(value: Any) -> bool:
    return isinstance(value, str) and "\0" not in value


def _get_setting_type(name: str) -> type:
    return type(Settings._field_defaults[name])


def _parse_value(name: str, text: str, source: str) -> Any:
    setting_type = _get_setting_type(name)
    value: Any = text
    if setting_type is bool:
        value = _BOOLEANS.get(text.strip().lower(), text)
    elif setting_type is tuple:
        value = [item.strip() for item in text.split(",") if item.strip()]
    else:
        try:
            value = setting_type(text)
        except ValueError:
            value = text
    return _validate_value(name, value, source)


def _validate_value(name: str, value: Any, source: str) -> Any:
    setting_type = _get_setting_type(name)
    if setting_type is tuple:
        is_valid = isinstance(value, list) and all(isinstance(item, str) for item in value)
    elif setting_type is float:
        is_valid = type(value) in (int, float) and 0 < value < math.inf
    else:
        is_valid = type(value) is setting_type and not (isinstance(value, int) and value < 0)
    if not is_valid:
        raise SettingsError(f"{source} must be {_TYPE_DESCRIPTIONS[setting_type]}, not {value!r}.")
    return setting_type(value)

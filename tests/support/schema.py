"""Checks what the broker sends against the official ACP schemas and docs/broker-schema.json."""

import functools
import json

from jsonschema import Draft202012Validator

from tests.support.programs import ROOT, SCHEMA_DIRECTORY

BROKER_SCHEMA = ROOT / "docs" / "broker-schema.json"
# These hold the data of a tool or an agent, in which `_meta` has no meaning.
_OPAQUE_FIELDS = ("_meta", "rawInput", "rawOutput")


@functools.cache
def load_definitions(path):
    return json.loads(path.read_text())["$defs"]


@functools.cache
def _get_validator(path, name):
    return Draft202012Validator({"$defs": load_definitions(path), "$ref": f"#/$defs/{name}"})


@functools.cache
def _find_method_validator(method, suffix, version):
    directory = SCHEMA_DIRECTORY.with_name(f"v{version}")
    # For v1, the stable schema first: only `session/fork` is found in the other. For v2, the
    # stable schema would accept any cursor or rewind update as an unknown kind.
    stable_paths = [directory / "schema.json"] if version == 1 else []
    for path in (BROKER_SCHEMA, *stable_paths, directory / "schema.unstable.json"):
        for name, definition in load_definitions(path).items():
            is_method = definition.get("x-method") == method and name.endswith(suffix)
            if (method and is_method) or (method is None and name == suffix):
                return _get_validator(path, name)
    return None


@functools.cache
def _find_extension_validator(keyword, location):
    for name, definition in load_definitions(BROKER_SCHEMA).items():
        locations = definition.get(keyword, [])
        if location in ([locations] if isinstance(locations, str) else locations):
            return _get_validator(BROKER_SCHEMA, name)
    return None


def _list_errors(validator, label, value):
    if validator is None:
        return [f"{label} is not in the schema"]
    return [f"{label}: {error.message[:500]}" for error in validator.iter_errors(value)]


def _check_extensions(value, location):
    """Yields the schema errors of each `_broker/*` update and `_meta.broker` object in `value`."""
    if isinstance(value, list):
        for item in value:
            yield from _check_extensions(item, location)
    if not isinstance(value, dict):
        return
    if kind := value.get("sessionUpdate"):
        location = f"update:{kind}"
        if kind.startswith("_broker/"):
            yield from _list_errors(_find_extension_validator("x-update", kind), kind, value)
    if isinstance(meta := value.get("_meta"), dict) and "broker" in meta:
        validator = _find_extension_validator("x-meta", location)
        yield from _list_errors(validator, f"_meta.broker at {location}", meta["broker"])
    for key, item in value.items():
        if key not in _OPAQUE_FIELDS:
            yield from _check_extensions(item, f"{location}.{key}")


def list_message_errors(message, request_method, version=1):
    if message.get("jsonrpc") != "2.0":
        return [f"not JSON-RPC 2.0: {message}"]
    if "error" in message:
        validator = _find_method_validator(None, "Error", version)
        return _list_errors(validator, "error", message["error"])
    if "result" in message:
        method, suffix, field = request_method, "Response", "result"
    else:
        method, field = message["method"], "params"
        suffix = "Request" if "id" in message else "Notification"
    is_agent_extension = method.startswith("_") and not method.startswith("_broker/")
    if is_agent_extension or method == "session/set_model":
        return []
    value = message[field]
    errors = list(_check_extensions(value, f"{method}:{field}"))
    if method == "session/update" and value["update"]["sessionUpdate"].startswith("_broker/"):
        return errors
    return errors + _list_errors(_find_method_validator(method, suffix, version), method, value)

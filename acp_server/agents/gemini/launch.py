"""Builds the command and environment of a Gemini process. A cold daemon runs this first."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import parse_qs, urlencode

from acp_server import paths
from acp_server.agents.gemini import config_files, locate, spare_launch
from acp_server.agents.gemini.locate import Binary
from acp_server.client_context import ClientContext, Workspace
from acp_server.errors import BrokerError
from acp_server.identity.sidecar import HOOK_NAME
from acp_server.processes.spawn import LaunchSpec, compute_launch_key, remove_volatile_variables
from acp_server.protocol.content import Json, omit_none

_BRIDGE_ENTRY_POINT = Path(__file__).with_name("bridge") / "register.mjs"
_OLD_NODE_HINT = f"Node.js may be too old. {locate.NODE_HINT}"
_ERROR_HINTS = (
    ("SyntaxError", _OLD_NODE_HINT),
    ("is not allowed in NODE_OPTIONS", _OLD_NODE_HINT),
    (_BRIDGE_ENTRY_POINT.as_uri(), _OLD_NODE_HINT),
    ("process.execve is not a function", _OLD_NODE_HINT),
    ("node: not found", locate.NODE_HINT),
    ("'node': No such file", locate.NODE_HINT),
)
_TIMEOUT_HINT = "If Gemini's sandbox is on, it may be pulling its image: run `gemini` once to see. "


def get_environment(context: ClientContext) -> dict[str, str]:
    return remove_volatile_variables(context.env) | dict(context.sign_in.env)


def build_launch(
    binary: Binary,
    context: ClientContext,
    workspace: Workspace,
    trusted_directories: Sequence[str] = (),
) -> LaunchSpec:
    """Returns the launch of `gemini --acp` with the bridge. Reads Gemini's settings files."""
    env = get_environment(context) | {"GEMINI_CLI_NO_RELAUNCH": "1", "PWD": workspace.cwd}
    bridge_options = omit_none(
        compileCache=paths.get_data_path("compile-cache"),
        authMethod=context.sign_in.method,
        additionalDirectories=workspace.additional_directories,
        trustedDirectories=trusted_directories,
        disabledHooks=[HOOK_NAME],  # The daemon writes the sidecars of its own sessions.
    )
    argv = [*_build_command(binary, env), "--acp", *context.gemini_args]
    attributes = context.process_attributes
    spare = _build_spare_launch(binary, argv, env, attributes)
    env = add_bridge_options(env, bridge_options)
    files = [
        *config_files.list_settings_files(env, workspace.cwd),
        config_files.get_trust_file(env),
    ]
    key = compute_launch_key(argv, env, attributes, binary.identity, config_files.hash_files(files))
    return LaunchSpec(
        key,
        "Gemini CLI",
        binary.version,
        argv,
        env,
        workspace.cwd,
        attributes,
        _TIMEOUT_HINT,
        _ERROR_HINTS,
        spare=spare,
    )


def _build_spare_launch(
    binary: Binary, argv: list[str], env: Mapping[str, str], attributes: str
) -> LaunchSpec | None:
    startup_env = spare_launch.select_startup_variables(env)
    # A wrapper script may depend on any variable, and on the directory.
    if startup_env is None or binary.node is None:
        return None
    options = {"compileCache": paths.get_data_path("compile-cache"), "spareNode": binary.node}
    startup_env = add_bridge_options(startup_env, options)
    files_digest = config_files.hash_files(spare_launch.list_startup_files(env))
    key = compute_launch_key(argv, startup_env, attributes, binary.identity, files_digest)
    return LaunchSpec(key, "Gemini CLI", binary.version, argv, startup_env, os.sep, attributes)


def add_bridge_options(env: Mapping[str, str], options: Json) -> dict[str, str]:
    """Returns `env` with the flag that loads the bridge, and `options` added to any that it has.

    Unlike a command line flag, NODE_OPTIONS passes through wrapper scripts.
    """
    prefix = f"--import={_BRIDGE_ENTRY_POINT.as_uri()}?"
    other_flags, _, query = env.get("NODE_OPTIONS", "").partition(prefix)
    merged = json.loads(parse_qs(query)["options"][0]) | options if query else options
    flag = prefix + urlencode({"options": json.dumps(merged)})
    return {**env, "NODE_OPTIONS": f"{other_flags.strip()} {flag}".lstrip()}


def predict_launch(context: ClientContext) -> LaunchSpec | None:
    """Returns the launch that an editor will need, if it started its agent in a project."""
    if (
        context.settings.agent
        or not context.is_editor
        or context.cwd in ("/", context.env.get("HOME"))
    ):
        return None
    try:
        binary = locate.find_configured(context) or locate.find_own_copy(context)
        if binary and not binary.is_too_old:
            return build_launch(binary, context, Workspace(context.cwd))
    except BrokerError, OSError:
        pass  # The request that needs Gemini reports it.
    return None


def _build_command(binary: Binary, env: Mapping[str, str]) -> list[str]:
    # Gemini relaunches itself only to set this flag, and the broker skips the relaunch.
    heap_flag = "--max-old-space-size"
    if binary.node and sys.platform != "win32" and heap_flag not in env.get("NODE_OPTIONS", ""):
        memory_mb = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 2**20
        return [binary.node, f"{heap_flag}={memory_mb // 2}", binary.path]
    return binary.command

"""Resolves each agent's home directory from a given environment."""

import json
import os
from collections.abc import Mapping

from acp_server.platforms import get_user_home, normalize_project_path


def get_gemini_home(env: Mapping[str, str]) -> str:
    return os.path.join(env.get("GEMINI_CLI_HOME") or get_user_home(env), ".gemini")


def list_gemini_runtime_homes(env: Mapping[str, str]) -> tuple[str, str]:
    """Returns the directories of Gemini's chats: outside and inside macOS's Seatbelt sandbox."""
    home = get_gemini_home(env)
    return home, os.path.join(os.path.dirname(home), ".cache", ".gemini")


def get_gemini_runtime_home(env: Mapping[str, str]) -> str:
    """Returns the directory of the chats of the Gemini process whose environment is `env`."""
    home, seatbelt_home = list_gemini_runtime_homes(env)
    return seatbelt_home if env.get("SANDBOX") == "sandbox-exec" else home


def get_qwen_home(env: Mapping[str, str]) -> str:
    override = env.get("QWEN_RUNTIME_DIR") or env.get("QWEN_HOME")
    return os.path.expanduser(override) if override else os.path.join(get_user_home(env), ".qwen")


def get_claude_home(env: Mapping[str, str]) -> str:
    return env.get("CLAUDE_CONFIG_DIR") or os.path.join(get_user_home(env), ".claude")


def get_copilot_home(env: Mapping[str, str]) -> str:
    return env.get("COPILOT_HOME") or os.path.join(get_user_home(env), ".copilot")


def get_codex_home(env: Mapping[str, str]) -> str:
    return env.get("CODEX_HOME") or os.path.join(get_user_home(env), ".codex")


def list_agent_homes(env: Mapping[str, str]) -> tuple[str, ...]:
    getters = (get_gemini_home, get_qwen_home, get_claude_home, get_copilot_home, get_codex_home)
    return tuple(get_home(env) for get_home in getters)


def find_registered_project_directory(home: str, cwd: str) -> str | None:
    """Returns `<home>/tmp/<slug>`, or `None` if `projects.json` has no slug for `cwd`."""
    try:
        with open(os.path.join(home, "projects.json"), "rb") as registry:
            slug = json.load(registry)["projects"][normalize_project_path(cwd)]
        return os.path.join(home, "tmp", slug)
    except OSError, ValueError, KeyError, TypeError:
        return None

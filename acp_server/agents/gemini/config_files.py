"""Detects changes to the files that Gemini reads only at its start. It does not parse them."""

import hashlib
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

from acp_server.identity.homes import get_gemini_home
from acp_server.platforms import get_gemini_system_directory


def list_settings_files(env: Mapping[str, str], cwd: str) -> list[str]:
    """Returns every settings, account and `.env` file that a Gemini in `cwd` might read."""
    home = get_gemini_home(env)
    default_system = os.path.join(get_gemini_system_directory(), "settings.json")
    system = env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or default_system
    system_defaults = os.path.join(os.path.dirname(system), "system-defaults.json")
    directories = [cwd]
    while (parent := os.path.dirname(directories[-1])) != directories[-1]:
        directories.append(parent)
    directories.append(os.path.dirname(home))
    return [
        system,
        env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH") or system_defaults,
        os.path.join(home, "settings.json"),
        os.path.join(home, "google_accounts.json"),
        os.path.join(cwd, ".gemini", "settings.json"),
        *(os.path.join(path, name) for path in directories for name in (".gemini/.env", ".env")),
    ]


def get_trust_file(env: Mapping[str, str]) -> str:
    default_path = os.path.join(get_gemini_home(env), "trustedFolders.json")
    return env.get("GEMINI_CLI_TRUSTED_FOLDERS_PATH") or default_path


def hash_files(paths: Iterable[str]) -> str:
    """Returns a digest of the paths and contents of those files that exist."""
    digest = hashlib.sha256()
    for path in dict.fromkeys(filter(os.path.isfile, paths)):
        with suppress(OSError), open(path, "rb") as file:
            digest.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()

"""An isolated home and project in which Gemini connects only to the scripted model."""

import os
from pathlib import Path

from acp_server.jsonrpc.codec import encode_indented

OFFLINE_SETTINGS = {
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
}
API_KEY = "scripted-model-key"


def create_environment(root: Path, model_url: str) -> tuple[Path, dict[str, str]]:
    """Creates the directories. Returns the trusted project and the complete environment."""
    home, project, runtime = (root.resolve() / name for name in ("home", "project", "run"))
    for directory in (home / ".gemini", project, runtime):
        directory.mkdir(parents=True)
    (home / ".gemini" / "settings.json").write_bytes(encode_indented(OFFLINE_SETTINGS))
    trust_rules = encode_indented({str(project): "TRUST_FOLDER"})
    (home / ".gemini" / "trustedFolders.json").write_bytes(trust_rules)
    inherited_env = {
        name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ
    }
    return project, {
        **inherited_env,
        **dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA"), str(home)),
        "XDG_RUNTIME_DIR": str(runtime),
        "GEMINI_API_KEY": API_KEY,
        "GOOGLE_GEMINI_BASE_URL": model_url,
    }

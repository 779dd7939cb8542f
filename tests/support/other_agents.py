"""Installs the real Claude, Codex and Qwen agents in an environment, with telemetry off."""

import json

from tests.support.environment import write_file
from tests.support.programs import NODE_MODULES

# The command with which an editor would run each agent without the broker.
COMMANDS = {"claude": ["claude-agent-acp"], "codex": ["codex-acp"], "qwen": ["qwen", "--acp"]}
# What the broker offers an agent, except for `terminal/*` and the unstable capabilities.
FULL_CAPABILITIES = {
    "fs": {"readTextFile": True, "writeTextFile": True},
    "auth": {"terminal": True},
    "elicitation": {"form": {}, "url": {}},
    "plan": {},
    "subagents": {},
    "session": {
        "notices": {},
        "compaction": {},
        "configOptions": {"boolean": {}},
    },
    "_meta": {"terminal_output": True},
}

_CODEX_CONFIG = """
check_for_update_on_startup = false
model = "gpt-5.5"
model_provider = "loopback"
[analytics]
enabled = false
[features]
plugins = false
apps = false
[model_providers.loopback]
name = "loopback"
base_url = "{url}"
wire_api = "responses"
"""


def install_agent(environment, name, model):
    # A loaded machine must not turn the comparison of the work tree into a warning.
    environment.env["GEMINI_BROKER_COMMAND_TRACKING_SECONDS"] = "30"
    if name == "qwen":
        environment.use_qwen(model.url)
        return
    [program] = COMMANDS[name]
    script = NODE_MODULES / "@agentclientprotocol" / program / "dist" / "index.js"
    environment.install_program(program, f'exec node {script} "$@"')
    if name == "codex":
        write_file(environment.home / ".codex" / "config.toml", _CODEX_CONFIG.format(url=model.url))
        return
    set_claude_permissions(environment)
    environment.env |= {
        "ANTHROPIC_API_KEY": "fake-anthropic-key",
        "ANTHROPIC_BASE_URL": model.origin,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def set_claude_permissions(environment, **permissions):
    settings = {"permissions": {"defaultMode": "default", **permissions}}
    write_file(environment.home / ".claude" / "settings.json", json.dumps(settings))


async def start_direct_editor(environment, name, capabilities=FULL_CAPABILITIES):
    """Returns an editor that runs the agent without the broker."""
    # `start_editor` appends `--acp`, which the shell takes as its `$0`.
    command = ["/bin/sh", "-c", f"exec {' '.join(COMMANDS[name])}"]
    return await environment.start_editor(
        command=command, capabilities=capabilities, checks_schema=False
    )

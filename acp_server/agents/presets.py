"""The agents that need no `[agents.NAME]` table. The broker installs none of them."""

from acp_server.agents.generic.spec import AgentSpec, LevelSetup


def _restrict_claude(mode: str, *tools: str) -> LevelSetup:
    """A mode is not enough, since the user's allow rules apply in every mode."""
    options = {"tools": ["Read", "Glob", "Grep", *tools], "strictMcpConfig": True}
    return LevelSetup(mode, {"claudeCode": {"options": options}})


PRESETS = (
    AgentSpec(
        "claude",
        "Claude Agent",
        ("claude-agent-acp",),
        rewind=True,
        npm_package="@agentclientprotocol/claude-agent-acp",
        levels={
            "low": _restrict_claude("default"),
            "medium": _restrict_claude("acceptEdits", "Edit", "Write", "NotebookEdit"),
        },
    ),
    AgentSpec(
        "codex",
        "Codex",
        ("codex-acp",),
        rewind=True,
        npm_package="@agentclientprotocol/codex-acp",
        # No level: a command that a user's rule allows runs outside the sandbox in every mode.
    ),
    AgentSpec(
        "qwen",
        "Qwen Code",
        ("qwen", "--acp"),
        npm_package="@qwen-code/qwen-code",
        # No level: a user's allow rule for `write_file` applies even in plan mode.
    ),
    AgentSpec("opencode", "opencode", ("opencode", "acp"), npm_package="opencode-ai"),
    AgentSpec("antigravity", "Antigravity (untested)", ("agy", "acp")),
)

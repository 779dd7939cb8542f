"""The model metadata that Codex reads from its provider's `model_catalog_url`. No I/O."""

from acp_clients.gateway.models import Model
from acp_server.protocol.content import Json

_EFFORT_DESCRIPTIONS = {
    "low": "Faster, with less thinking",
    "medium": "Moderate thinking",
    "high": "Slower, with the most thinking",
}
_TOOL_OUTPUT_TOKEN_LIMIT = 10_000
# Codex requires a system prompt in each entry, and uses its own only for a model without metadata.
_BASE_INSTRUCTIONS = """\
You are a coding agent in Codex, working in the user's repository with the tools provided.

- Carry the task through to the end. Ask only if a decision is the user's and blocks the work.
- Read the relevant code before changing it. Search with `rg`. Make independent calls in parallel.
- Follow each AGENTS.md for the files under its directory. The nearest one takes precedence, and \
the user's and developer's messages take precedence over all of them.
- Edit files with `apply_patch`. Its input is one patch from `*** Begin Patch` to `*** End Patch`, \
with relative paths and three unchanged lines around each change.
- Fix causes, keep changes within the task, and match the code's existing conventions.
- Preserve changes that you did not make. Do not commit, push or run a destructive command unless \
the user asks for it.
- Respect the sandbox and approval policy. If a command is denied, request approval or report it.
- Verify your work with the project's tests and checks, starting with the narrowest.
- Before a group of tool calls, say in one sentence what you are about to do.
- End with a short summary: what changed, with file paths, what you verified, and what remains.
"""


def build_codex_catalog(models: list[Model]) -> Json:
    return {"models": [_build_entry(model, index) for index, model in enumerate(models)]}


def _build_entry(model: Model, priority: int) -> Json:
    return {
        "slug": model.id,
        "display_name": model.name,
        "description": model.api_model,
        "priority": priority,
        "visibility": "list",
        "supported_in_api": True,
        "base_instructions": _BASE_INSTRUCTIONS,
        "context_window": model.token_limit,
        "max_context_window": model.token_limit,
        "input_modalities": ["text", "image"],
        "default_reasoning_level": "high",
        "supported_reasoning_levels": [
            {"effort": effort, "description": description}
            for effort, description in _EFFORT_DESCRIPTIONS.items()
        ],
        "support_verbosity": False,
        "shell_type": "unified_exec",
        "apply_patch_tool_type": "freeform",
        "experimental_supported_tools": [],
        "truncation_policy": {"mode": "tokens", "limit": _TOOL_OUTPUT_TOKEN_LIMIT},
    }

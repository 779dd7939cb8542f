"""Which generation settings each model accepts. The API responds to any other with HTTP 400."""

import re
from typing import NamedTuple

from acp_server.protocol.content import Json

EFFORTS = ("none", "minimal", "low", "medium", "high")


class ModelFeatures(NamedTuple):
    # One value for each of `EFFORTS`: thinking levels, or budgets in tokens.
    thinking_values: tuple[str | int, ...] = ()
    thinks_by_default: bool = True
    supports_penalties: bool = False
    supports_json_with_tools: bool = False
    supports_media_in_results: bool = False

    def build_thinking_config(self, effort: str | None) -> Json | None:
        """Returns the `thinkingConfig` that is nearest to `effort`."""
        if not self.thinking_values:
            return None
        if effort is None:
            return {"includeThoughts": True} if self.thinks_by_default else None
        value = self.thinking_values[EFFORTS.index(effort)]
        name = "thinkingLevel" if isinstance(value, str) else "thinkingBudget"
        return {name: value, "includeThoughts": effort != "none"}


def _build_gemini_3_features(*levels: str) -> ModelFeatures:
    return ModelFeatures(levels, supports_json_with_tools=True, supports_media_in_results=True)


_BUDGETS = (512, 1024, 8192, 24576)
# The first matching prefix applies. A newer model gets the levels that all recent ones accept.
FEATURES_BY_PATTERN = {
    r"gemini-2\.0": ModelFeatures(supports_penalties=True),
    r"gemini-2\.5-pro": ModelFeatures((128, *_BUDGETS)),
    r"gemini-2\.5-flash-lite": ModelFeatures((0, *_BUDGETS), thinks_by_default=False),
    r"gemini-2\.5-flash": ModelFeatures((0, *_BUDGETS)),
    r"gemini-3-pro": _build_gemini_3_features("LOW", "LOW", "LOW", "HIGH", "HIGH"),
    r"gemini-3(\.[15])?-flash": _build_gemini_3_features(
        "MINIMAL", "MINIMAL", "LOW", "MEDIUM", "HIGH"
    ),
    r"gemini-[3-9]": _build_gemini_3_features("LOW", "LOW", "LOW", "MEDIUM", "HIGH"),
    r"gemma-4": ModelFeatures(("MINIMAL", "MINIMAL", "MINIMAL", "HIGH", "HIGH")),
}


def get_model_features(api_model: str) -> ModelFeatures:
    for pattern, features in FEATURES_BY_PATTERN.items():
        if re.match(pattern, api_model):
            return features
    return ModelFeatures()

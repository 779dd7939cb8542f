"""The config option for the thinking level, whose choices depend on the model. No I/O."""

from acp_server import model_features
from acp_server.model_features import EFFORTS, get_model_features
from acp_server.protocol import config_options
from acp_server.protocol.config_options import MODEL, ConfigOptions
from acp_server.protocol.content import Json, omit_none

OPTION_ID = "thought_level"
# Leaves the level to Gemini's settings.
DEFAULT = "default"


def update_option(options: ConfigOptions, api_models: dict[str, list[str]]) -> ConfigOptions:
    """Returns `options` with the levels that the current model accepts.

    `api_models` has the API's models behind each model id. A level that is no longer offered
    becomes the default, and the option is left out if the model has no levels.
    """
    model_id = config_options.get_current_value(options, MODEL) or ""
    models = api_models.get(model_id, [model_id])
    levels = [level for level in EFFORTS if all(_is_accepted(level, model) for model in models)]
    other_options = [option for option in options if option["id"] != OPTION_ID]
    if not levels:
        return other_options
    current = get_level(options)
    option = {
        "id": OPTION_ID,
        "name": "Thinking",
        "category": OPTION_ID,
        "type": "select",
        "currentValue": current if current in levels else DEFAULT,
        "options": [{"value": level, "name": level.capitalize()} for level in (DEFAULT, *levels)],
    }
    return [*other_options, option]


def get_level(options: ConfigOptions) -> str:
    return config_options.get_current_value(options, OPTION_ID) or DEFAULT


def build_rules(level: str) -> list[Json]:
    """Returns a `thinkingConfig` for each model, since a quota fallback can choose any of them."""
    if level == DEFAULT:
        return []
    return [
        omit_none(pattern=f"^{pattern}", thinkingConfig=features.build_thinking_config(level))
        for pattern, features in model_features.FEATURES_BY_PATTERN.items()
    ]


def _is_accepted(level: str, api_model: str) -> bool:
    """Returns whether the model has `level` itself, and not only one near it."""
    values = get_model_features(api_model).thinking_values
    if not values:
        return False
    value = values[EFFORTS.index(level)]
    return value == level.upper() if isinstance(value, str) else (value == 0) == (level == "none")

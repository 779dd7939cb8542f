"""A session's model and mode. ACP has two ways to show them, and both are made from here."""

from dataclasses import dataclass, field

from acp_server.protocol.content import Json, get_nested, omit_none

MODEL = "model"
MODE = "mode"

# For each option: its field in a session's result, the list, the current value, an entry's id.
_FIELDS = {
    MODEL: ("models", "availableModels", "currentModelId", "modelId"),
    MODE: ("modes", "availableModes", "currentModeId", "id"),
}
# For each option: the method that sets it, and that method's parameter.
SETTERS = {MODEL: ("session/set_model", "modelId"), MODE: ("session/set_mode", "modeId")}


@dataclass
class Options:
    offered: dict[str, list[Json]] = field(default_factory=dict)
    current: dict[str, str] = field(default_factory=dict)
    # The agent's further config options, which pass through.
    others: list[Json] = field(default_factory=list)

    @staticmethod
    def from_result(result: Json) -> Options:
        options = Options()
        for name, (key, list_key, current_key, _) in _FIELDS.items():
            if current := get_nested(result, key, current_key):
                options.offered[name] = list(get_nested(result, key, list_key) or [])
                options.current[name] = current
        return options.with_config(result.get("configOptions") or [])

    def with_config(self, config: list[Json]) -> Options:
        given = {each["id"]: each.get("currentValue", "") for each in config}
        current = {name: given.get(name, value) for name, value in self.current.items()}
        return Options(
            self.offered, current, [each for each in config if each["id"] not in current]
        )

    def ids(self, name: str) -> list[str]:
        return [entry[_FIELDS[name][3]] for entry in self.offered.get(name, [])]

    def offer_model(self, model_id: str) -> None:
        if MODEL in self.offered and model_id not in self.ids(MODEL):
            self.offered[MODEL].append({"modelId": model_id, "name": model_id})

    def withhold_modes(self, mode_ids: frozenset[str]) -> None:
        if MODE in self.offered:
            self.offered[MODE] = [mode for mode in self.offered[MODE] if mode["id"] not in mode_ids]
            if self.current[MODE] in mode_ids:
                self.current[MODE] = self.ids(MODE)[0]

    def as_result(self) -> Json:
        ours: Json = {
            key: {list_key: self.offered[name], current_key: self.current[name]}
            for name, (key, list_key, current_key, _) in _FIELDS.items()
            if name in self.current
        }
        return ours | ({"configOptions": self.others} if self.others else {})

    def as_config(self) -> list[Json]:
        return [
            {
                "id": name,
                "name": name.capitalize(),
                "category": name,
                "type": "select",
                "currentValue": current,
                "options": [
                    omit_none(value=value, name=entry["name"], description=entry.get("description"))
                    for value, entry in zip(self.ids(name), self.offered[name], strict=True)
                ],
            }
            for name, current in self.current.items()
        ] + self.others

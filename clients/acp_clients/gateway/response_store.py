"""The in-memory store that resolves `previous_response_id`."""

from acp_clients.gateway.errors import ApiError
from acp_clients.gateway.models import Item, ToolCall

_MAX_RESPONSES = 1000
_MAX_CHARACTERS = 256 * 2**20


class ResponseStore:
    def __init__(self) -> None:
        self._entries: dict[str, tuple[list[Item], int]] = {}
        self._character_count = 0

    def get_items(self, response_id: str | None) -> list[Item]:
        if response_id is None:
            return []
        if response_id not in self._entries:
            message = f"The response {response_id!r} is not stored. Send the full history."
            raise ApiError(400, "previous_response_not_found", message, "previous_response_id")
        return self._entries[response_id][0]

    def put_items(self, response_id: str, items: list[Item]) -> None:
        size = sum(map(_count_characters, items))
        self._entries[response_id] = (items, size)
        self._character_count += size
        while len(self._entries) > _MAX_RESPONSES or self._character_count > _MAX_CHARACTERS:
            self._character_count -= self._entries.pop(next(iter(self._entries)))[1]


def _count_characters(item: Item) -> int:
    if isinstance(item, ToolCall):
        return len(str(item.arguments))
    return sum(len(value) for block in item.content for value in block.values())

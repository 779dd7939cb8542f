"""An in-memory cache with a size limit."""

from collections import OrderedDict

# An estimate for an entry's key and containers, which also bounds the number of entries.
_ENTRY_OVERHEAD_BYTES = 512


class LruCache[K, V]:
    """Evicts the least recently used entries when their total size exceeds `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._free_bytes = max_bytes

    def get(self, key: K) -> V | None:
        if key not in self._entries:
            return None
        self._entries.move_to_end(key)
        return self._entries[key][0]

    def put(self, key: K, value: V, size_bytes: int) -> None:
        """Adds an entry. `key` must be new."""
        size_bytes += _ENTRY_OVERHEAD_BYTES
        self._entries[key] = (value, size_bytes)
        self._free_bytes -= size_bytes
        while self._free_bytes < 0:
            _, (_, evicted_bytes) = self._entries.popitem(last=False)
            self._free_bytes += evicted_bytes

"""Content-defined chunking: similar data splits into mostly identical chunks."""

import hashlib
import re
from collections.abc import Iterator

MIN_CHUNK_BYTES = 4 * 2**10
MAX_CHUNK_BYTES = 128 * 2**10

_WINDOW_BYTES = 24
_SCAN_BYTES = 4 * 2**10
_MULTIPLIER = int.from_bytes(hashlib.sha256(b"chunking").digest()[:_WINDOW_BYTES]) | 1
# Matches at one offset in 8,192 of uniformly distributed bytes.
_BOUNDARY = re.compile(rb"\x5a[\x10-\x17]")


def split_chunks(data: bytes) -> Iterator[memoryview]:
    """Yields consecutive slices of `data`, of about 12 KB on average."""
    view = memoryview(data)
    start = 0
    while start < len(view):
        end = start + _find_boundary(view[start : start + MAX_CHUNK_BYTES])
        yield view[start:end]
        start = end


def _find_boundary(view: memoryview) -> int:
    """Returns the offset of the first boundary after `MIN_CHUNK_BYTES`, or `len(view)`.

    Multiplying the data as one integer by a constant computes a rolling hash at C speed: apart
    from carries, each byte of the product depends only on the preceding `_WINDOW_BYTES` of data.
    """
    overlap = 2 * _WINDOW_BYTES
    for offset in range(MIN_CHUNK_BYTES - overlap, len(view) - overlap, _SCAN_BYTES):
        block = view[offset : offset + overlap + _SCAN_BYTES + 1]
        product = int.from_bytes(block, "little") * _MULTIPLIER
        hashes = product.to_bytes(len(block) + _WINDOW_BYTES, "little")
        if match := _BOUNDARY.search(hashes, overlap, len(block)):
            return offset + match.end()
    return len(view)

"""Returns freed memory to the OS, so that the daemon's RSS does not stay at its peak."""

import gc
lazy import ctypes

_M_ARENA_MAX = -8


def freeze_imported_objects() -> None:
    """Excludes all existing objects from garbage collection, which blocks the event loop."""
    gc.freeze()


def use_single_arena() -> None:
    """Call it before starting a thread. `malloc_trim` does not shrink glibc's other arenas."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def trim_memory() -> None:
    gc.collect()  # Closed sessions are reference cycles, and an idle process never runs the GC.
    # Only glibc has `malloc_trim`. Without this call it keeps freed memory mapped.
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)

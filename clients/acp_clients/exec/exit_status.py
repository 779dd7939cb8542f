"""A run's exit status, and its stop conditions: signals, the timeout and a closed stdout."""

import _thread
import select
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from acp_clients.exec.events import EventEmitter
from acp_server import platforms
from acp_server.jsonrpc.errors import INVALID_PARAMS, NOT_FOUND, ConnectionClosedError, RpcError
from acp_server.protocol.content import get_nested


class ExitStatus(NamedTuple):
    status: str
    exit_code: int
    error_code: str | None = None


SUCCESS = ExitStatus("success", 0)
INTERNAL_ERROR = ExitStatus("error", 1, "internal_error")
USAGE_ERROR = ExitStatus("error", 2, "usage_error")
PROVIDER_ERROR = ExitStatus("error", 3, "provider_error")
INCOMPLETE = ExitStatus("incomplete", 4, "incomplete")
INVALID_OUTPUT = ExitStatus("incomplete", 4, "invalid_output")
DENIED = ExitStatus("denied", 5, "denied")
INTERRUPTED = ExitStatus("interrupted", 130, "interrupted")


class RunStopped(BaseException):
    def __init__(self, exit_status: ExitStatus, message: str) -> None:
        self.exit_status = exit_status
        self.message = message


def run_and_report(events: EventEmitter, run: Callable[[], None]) -> int:
    """Calls `run`, emits the closing events, and returns the exit code."""
    exit_status, message, recoverable = SUCCESS, "", False
    try:
        run()
    except RunStopped as stop:
        exit_status, message = stop.exit_status, stop.message
    except BrokenPipeError:
        exit_status = INTERRUPTED
    except RpcError as error:
        exit_status, message = _classify_error(error), error.message
        recoverable = bool(get_nested(error.data, "retryable"))
    except Exception as error:
        exit_status, message = INTERNAL_ERROR, f"{type(error).__name__}: {error}"
    _set_signal_handlers(signal.SIG_IGN)
    details = {"code": exit_status.error_code, "message": message, "recoverable": recoverable}
    with suppress(BrokenPipeError):
        events.finish_run(exit_status.status, exit_status.exit_code, details if message else None)
    return exit_status.exit_code


def install_stop_handlers(timeout: float | None) -> None:
    """Makes a signal, `timeout` or a closed stdout raise `RunStopped` in the main thread."""
    stop_errors = [RunStopped(INTERRUPTED, "The run was interrupted.")]

    def raise_stop_error(*_: object) -> None:
        raise stop_errors[0]

    def watch_stdout_and_timeout() -> None:
        if not _wait_for_stdout_close(timeout):
            stop_errors[0] = RunStopped(INCOMPLETE, f"The run took longer than {timeout:g} s.")
        platforms.interrupt_main_thread()

    _set_signal_handlers(raise_stop_error)
    _thread.start_new_thread(watch_stdout_and_timeout, ())


def _wait_for_stdout_close(timeout: float | None) -> bool:
    """Returns `True` when stdout closes, or `False` after `timeout`.

    A failed write would also detect it, but a tool can run for a long time between writes.
    """
    if sys.platform != "linux":
        time.sleep(timeout or 2**22)
        return False
    poll = select.poll()
    poll.register(1, 0)
    return bool(poll.poll(timeout and timeout * 1000))


def _set_signal_handlers(handler: Callable[..., None] | signal.Handlers) -> None:
    for signal_number in platforms.list_stop_signals():
        signal.signal(signal_number, handler)


def _classify_error(error: RpcError) -> ExitStatus:
    if error.code in (INVALID_PARAMS, NOT_FOUND) or get_nested(error.data, "canFork"):
        return USAGE_ERROR
    agent_exited = isinstance(error.data, dict) and "exitStatus" in error.data
    return (
        INTERNAL_ERROR
        if agent_exited or isinstance(error, ConnectionClosedError)
        else PROVIDER_ERROR
    )

"""Configures the rotating log file and the JSON-RPC trace file."""

import logging
import os
from contextlib import suppress
from logging.handlers import RotatingFileHandler

from acp_server import paths, platforms
from acp_server.jsonrpc.tracing import TRACE_LOGGER
from acp_server.redaction import Redactor

_BACKUP_COUNT = 3


class _RedactingFormatter(logging.Formatter):
    _redactor = Redactor(os.environ)

    def format(self, record: logging.LogRecord) -> str:
        return self._redactor.redact_text(super().format(record))


class _SharedFileHandler(RotatingFileHandler):
    """Closes the file after each record. Windows cannot rotate a file that a process has open."""

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        self.close()


def configure_logging() -> None:
    logging.raiseExceptions = False  # A full disk must not turn every log line into a traceback.
    with suppress(OSError):
        directory = paths.make_data_directory("logs")
        log_handler = _create_rotating_handler(paths.get_log_file(), megabytes=1)
        log_handler.setFormatter(
            _RedactingFormatter("%(asctime)s %(process)d %(levelname)s %(message)s")
        )
        logging.basicConfig(level=logging.INFO, handlers=[log_handler])
        trace_logger = logging.getLogger(TRACE_LOGGER)
        trace_logger.handlers = [
            _create_rotating_handler(os.path.join(directory, "trace.jsonl"), megabytes=16)
        ]
        trace_logger.propagate = False


def _create_rotating_handler(path: str, megabytes: int) -> logging.Handler:
    handler_class = _SharedFileHandler if platforms.is_windows() else RotatingFileHandler
    return handler_class(
        path, maxBytes=megabytes * 2**20, backupCount=_BACKUP_COUNT, encoding="utf-8", delay=True
    )

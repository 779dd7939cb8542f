"""The optional log of every message, as JSON Lines."""

import logging
import time
from collections.abc import Mapping

from acp_server.jsonrpc.codec import encode
from acp_server.jsonrpc.connection import Tracer
from acp_server.protocol.content import Json
from acp_server.redaction import Redactor

TRACE_LOGGER = "trace"


def create_tracer(peer_name: str, env: Mapping[str, str]) -> Tracer:
    redactor = Redactor(env)
    logger = logging.getLogger(TRACE_LOGGER)

    def trace_message(direction: str, message: Json) -> None:
        entry = {
            "time": time.time(),
            direction: peer_name,
            "message": redactor.redact_json(message),
        }
        logger.info("%s", encode(entry).decode())

    return trace_message

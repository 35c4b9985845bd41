"""Logging to standard error: one JSON object per line, or plain text on a terminal."""

import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

from pydantic_core import to_json

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)


class JsonFormatter(logging.Formatter):
    """Format a record as JSON. The entries of `extra={"fields": {...}}` become top-level keys."""

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        if identifier := request_id.get():
            entry["request_id"] = identifier
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return to_json(entry | getattr(record, "fields", {})).decode()


def configure_logging(level: str) -> None:
    handler = logging.StreamHandler()
    text_formatter = logging.Formatter("%(asctime)s %(levelname)-7s %(message)s", "%H:%M:%S")
    handler.setFormatter(text_formatter if sys.stderr.isatty() else JsonFormatter())
    logging.basicConfig(level=max(logging.WARNING, logging.getLevelName(level.upper())), handlers=[handler], force=True)
    logging.getLogger("app").setLevel(level.upper())
    logging.getLogger("dbos").addHandler(logging.NullHandler())  # otherwise DBOS installs its own handler
    logging.captureWarnings(True)
    logging._srcfile = None  # the documented way to skip the stack walk for each record
    logging.logThreads = logging.logMultiprocessing = False

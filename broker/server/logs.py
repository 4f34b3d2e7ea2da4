"""Logs: lines for a person at a terminal, and JSON for anything else."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

REQUEST_ID: ContextVar[str] = ContextVar("request", default="")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")}
        line |= {"level": record.levelname.lower(), "message": record.getMessage(), "request_id": REQUEST_ID.get()}
        line |= getattr(record, "facts", {})
        line["traceback"] = self.formatException(record.exc_info) if record.exc_info else ""
        return json.dumps({name: value for name, value in line.items() if value != ""})


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s") if sys.stderr.isatty() else _Json())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("hydrobroker").setLevel(logging.INFO)

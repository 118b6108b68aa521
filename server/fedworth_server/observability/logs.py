"""The server's log, on standard error: a JSON object a line, or text for a person."""

import json
import logging
import re
import sys
from datetime import UTC, datetime

_SECRETS = re.compile(
    r"""
    (?:fwk|fwi1)_[\w-]+                     # an API key or an invitation
    | (?<=://)[^/\s]*:[^/\s]*(?=@)          # the user and password of a URL
    | (?<=password=)[^\s&]+
    | -----BEGIN[A-Z\ ]*PRIVATE\ KEY-----[^-]*
    """,
    re.VERBOSE,
)


def start_log(level: str, style: str) -> None:
    """The product's own notes from `level` up; libraries' only if they are warnings."""
    as_json = style == "json" or (style == "auto" and not sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_Json() if as_json else _Text())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Flower brings a handler of its own.
    logging.getLogger("flwr").handlers.clear()
    for package in ("fedworth", "fedworth_server", "fedworth_marketplace"):
        logging.getLogger(package).setLevel(level.upper())


class _Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")

    def format(self, record: logging.LogRecord) -> str:
        return _redacted(super().format(record))


class _Json(logging.Formatter):
    """A record's further fields come as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(
            {
                name: _redacted(each) if isinstance(each, str) else each
                for name, each in line.items()
            }
        )


def _redacted(text: str) -> str:
    """Nothing of ours logs a secret. This is for what an exception or a library may quote."""
    return _SECRETS.sub("[secret]", text)

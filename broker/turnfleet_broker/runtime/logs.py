"""Process logs: one JSON object a line, with ids and no content."""

import logging
import traceback

import msgspec

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {"time": round(record.created, 3), "level": record.levelname.lower(), "message": record.getMessage()}
        line |= {name: value for name, value in vars(record).items() if name not in _STANDARD}
        if record.exc_info and (error := record.exc_info[1]):
            # Not its message, which may quote a user's text or the context.
            frames = traceback.extract_tb(error.__traceback__)
            line |= {"error": type(error).__name__, "at": [f"{f.filename}:{f.lineno} {f.name}" for f in frames]}
        return msgspec.json.encode(line, enc_hook=str).decode()


def configure_logs(level: str = "INFO") -> None:
    """`level` is for turnfleet's own lines. Libraries stay at WARNING, as below it they quote requests."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("turnfleet").setLevel(level.upper())

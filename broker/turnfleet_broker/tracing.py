"""OpenTelemetry spans. Until a process has a tracer provider, nothing is imported or recorded.

A trace crosses Redis as a W3C `traceparent`, and nothing else does: baggage could hold a caller's data.
"""

import contextlib
import logging
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opentelemetry.trace import Span

log = logging.getLogger("turnfleet")

OFF = contextlib.nullcontext()

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_relayed: ContextVar[str] = ContextVar("traceparent", default="")


def is_on() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    if not trace or not hasattr(trace, "get_tracer_provider"):  # another thread may be importing it
        return False
    return not isinstance(trace.get_tracer_provider(), (trace.ProxyTracerProvider, trace.NoOpTracerProvider))


def relay(traceparent: str) -> None:
    """This task sends on behalf of a remote caller. A malformed value is ignored, as the standard asks."""
    _relayed.set(traceparent if _TRACEPARENT.fullmatch(traceparent) else "")


def current() -> str:
    """The `traceparent` for work that is handed to another process, or nothing."""
    if is_on() and (context := sys.modules["opentelemetry.trace"].get_current_span().get_span_context()).is_valid:
        return f"00-{context.trace_id:032x}-{context.span_id:016x}-{context.trace_flags:02x}"
    return _relayed.get()


@contextlib.contextmanager
def span(name: str, attributes: Mapping[str, Any], *, parent: str = "", remote: bool = False) -> Iterator["Span"]:
    """Only if `is_on()`. Of an exception it keeps the type alone, since a message may quote content."""
    from opentelemetry import trace
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    context = TraceContextTextMapPropagator().extract({"traceparent": parent}) if parent else None
    kind = trace.SpanKind.CLIENT if remote else trace.SpanKind.INTERNAL
    with trace.get_tracer("turnfleet").start_as_current_span(
        name, context, kind, attributes, record_exception=False, set_status_on_exception=False
    ) as started:
        try:
            yield started
        except Exception as error:
            fail(started, str(getattr(error, "cause", type(error).__name__)))
            raise


def fail(failed: "Span", kind: str) -> None:
    from opentelemetry.trace import StatusCode

    failed.set_attribute("error.type", kind)
    failed.set_status(StatusCode.ERROR)


def export_if_asked() -> None:
    """For a role's process: send spans to the collector that the standard variables name, unless the app does."""
    if is_on() or not (os.getenv("OTEL_EXPORTER_OTLP_ENDPOINT") or os.getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")):
        return
    if os.getenv("OTEL_SDK_DISABLED", "").lower() == "true" or os.getenv("OTEL_TRACES_EXPORTER") == "none":
        return
    try:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
    except ImportError:  # not fatal: platforms set these variables in every pod
        log.warning("a collector is named, but no spans are sent: install the extra `otel`")
        return
    os.environ.setdefault("OTEL_SERVICE_NAME", "turnfleet")
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)

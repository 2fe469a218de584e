"""The gateway's metrics. An operation is named as in the OpenAPI document, or `other`."""

from prometheus_client import Counter, Gauge, Histogram

from turnfleet_broker.runtime.metrics import SECONDS

REQUESTS = Counter("turnfleet_gateway_requests_total", "HTTP requests that were answered.", ["operation", "status"])
REQUEST_SECONDS = Histogram(
    "turnfleet_gateway_request_seconds",
    "From a request to its answer's headers, with any wait that the caller asked for.",
    ["operation"],
    buckets=SECONDS,
)
STREAMS = Gauge("turnfleet_gateway_streams", "Open event streams.")

REQUESTS.labels("send", "202")
REQUEST_SECONDS.labels("send")

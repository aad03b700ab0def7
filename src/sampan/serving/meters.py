"""What `/metrics` reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60


class Meters:
    def __init__(self, unit: str) -> None:
        """`unit` is what a batch is measured in."""
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "sampan_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "sampan_request_seconds",
            "From a request's headers to its answer.",
            ["route"],
            registry=registry,
            buckets=SECONDS,
        )
        self.batches = Histogram(
            f"sampan_batch_{unit}",
            f"The {unit} in each call of the model.",
            registry=registry,
            buckets=[4**power for power in range(8)],
        )
        self.queued = Gauge("sampan_queue_length", "Requests not yet answered.", registry=registry)

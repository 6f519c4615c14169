"""Prometheus metrics. Each label takes its values from a set that a client cannot enlarge."""

import os
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from oodgate import Cause, Guard, RefusalError, Verdict

DEFAULT_SOURCE = "default"
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    def __init__(self, guard: Guard) -> None:
        self._registry = registry = CollectorRegistry()
        self._predictions = Counter(
            "oodgate_predictions_total",
            "Images that got a verdict.",
            ["source", "label", "flagged"],
            registry=registry,
        )
        self._flags = Counter(
            "oodgate_flags_total",
            "Flagged images, by the witness that weighed most.",
            ["source", "reason"],
            registry=registry,
        )
        self._refusals = Counter(
            "oodgate_refusals_total",
            "Images and uploads that got no verdict.",
            ["source", "cause"],
            registry=registry,
        )
        self._requests = Counter(
            "oodgate_requests_total", "HTTP requests.", ["route", "status"], registry=registry
        )
        self._latency = Histogram(
            "oodgate_request_duration_seconds",
            "From a request's headers to its reply, with the upload.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        Gauge(
            "oodgate_info",
            "Always 1. Its labels say what is being served.",
            ["bundle", "detector", "device", "certified"],
            multiprocess_mode="max",
            registry=registry,
        ).labels(
            guard.bundle_id,
            guard.manifest.detector,
            guard.device,
            _text(guard.manifest.promise.certified),
        ).set(1)
        # Prometheus cannot see the first increase of a series that did not start at 0.
        for label in guard.manifest.classes:
            for flagged in (False, True):
                self._predictions.labels(DEFAULT_SOURCE, label, _text(flagged))
        for reason in guard.reasons:
            self._flags.labels(DEFAULT_SOURCE, reason)
        for cause in Cause:
            self._refusals.labels(DEFAULT_SOURCE, cause)

    def count(self, outcomes: Iterable[Verdict | RefusalError]) -> None:
        for outcome in outcomes:
            if isinstance(outcome, RefusalError):
                self._refusals.labels(DEFAULT_SOURCE, outcome.cause).inc()
                continue
            flagged = outcome.ood.flagged
            self._predictions.labels(DEFAULT_SOURCE, outcome.prediction.label, _text(flagged)).inc()
            if flagged:
                self._flags.labels(DEFAULT_SOURCE, outcome.ood.reason).inc()

    def count_request(self, route: str, status: int, seconds: float) -> None:
        self._requests.labels(route, status).inc()
        self._latency.labels(route).observe(seconds)

    def exposition(self) -> bytes:
        """Under BentoML, the sum over all workers, those that have died included."""
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self._registry)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
        return generate_latest(registry)


def _text(flag: bool) -> str:
    return "true" if flag else "false"

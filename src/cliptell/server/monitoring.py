"""Prometheus metrics. No label comes from a request, so the number of series is fixed."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.01, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "cliptell_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "cliptell_request_seconds",
            "From a request's first byte to its answer's first.",
            ["route"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.videos = Counter(
            "cliptell_videos", "Videos that left the queue.", ["state"], registry=registry
        )
        self.video_seconds = Counter(
            "cliptell_video_seconds", "Seconds of video captioned.", registry=registry
        )
        self.held = Gauge(
            "cliptell_queue_held", "Videos uploading, waiting or running.", registry=registry
        )
        self.size = Gauge("cliptell_queue_size", "The most that can be held.", registry=registry)


class CountRequests:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.monotonic()

        async def send_counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._metrics.requests.labels(route, message["status"]).inc()
                self._metrics.request_seconds.labels(route).observe(time.monotonic() - began)
            await send(message)

        await self._app(scope, receive, send_counting)

"""Answering Prometheus. Import this late: a daemon that is never scraped need not pay for the library."""

from collections.abc import Iterable, Mapping

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.aiohttp import make_aiohttp_handler
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"muster_{name}", meaning, value)


def split(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    """A counter if its name ends in `_total`. The label's values come from a fixed set, never from a user."""
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    family = kind(f"muster_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([str(key)], value)
    return family


class _Moment(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> list[Metric]:
        return self._metrics


async def answer(request: web.Request, metrics: Iterable[Metric]) -> web.StreamResponse:
    """With the daemon's own CPU time, memory and open files."""
    registry = CollectorRegistry()
    registry.register(_Moment(metrics))
    ProcessCollector(registry=registry)
    return await make_aiohttp_handler(registry)(request)

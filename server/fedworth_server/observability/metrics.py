"""Prometheus metrics. No label holds an id or a user's text."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fedworth_marketplace.errors import BehindError
from fedworth_marketplace.ledger import log
from fedworth_marketplace.market import Marketplace
from fedworth_marketplace.valuations import orders
from fedworth_server.observability import disk

if TYPE_CHECKING:
    from fedworth_server.jobs.coordinator import Statistics


class Metrics(Collector):
    """Requests are counted as they end. All else is read when it is asked for."""

    def __init__(
        self,
        market: Marketplace,
        online: Callable[[], Collection[str]],
        statistics: Callable[[], "Statistics"],
    ) -> None:
        self._market, self._online, self._statistics = market, online, statistics
        # Its own, since a process may run several servers.
        self.registry = CollectorRegistry()
        self._requests = Counter(
            "fedworth_requests",
            "API requests.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        self._seconds = Histogram(
            "fedworth_request_seconds",
            "Time to answer.",
            ["method", "route"],
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        with self._market.read() as session:
            size, states = log.latest_checkpoint(session).size, orders.count_by_state(session)
        by_state = GaugeMetricFamily("fedworth_valuations", "Valuations.", labels=["state"])
        for state, count in states.items():
            by_state.add_metric([state], count)
        yield by_state
        now = self._statistics()
        for name, meaning, value in (
            ("log_entries", "The log's size.", size),
            ("log_behind", "1 while the server refuses to sign.", self._is_behind()),
            ("disk_full", "1 while the database has no room.", disk.is_full(self._market)),
            ("nodes_online", "Connected nodes.", len(self._online())),
            ("coordinator_up", "1 while the coordinator works the queue.", now.alive),
            ("running_jobs", "Jobs that this server is running.", now.running_jobs),
        ):
            yield GaugeMetricFamily(f"fedworth_{name}", meaning, value)
        for name, meaning, total in (
            ("rounds", "Exchanges with a job's nodes.", now.rounds),
            ("round_seconds", "Time spent in those exchanges.", now.round_seconds),
            ("trainings", "Coalitions trained and scored.", now.trainings),
            ("drops", "Contributors dropped from a running job.", now.drops),
        ):
            yield CounterMetricFamily(f"fedworth_{name}", meaning, total)

    def _is_behind(self) -> bool:
        try:
            self._market.check_published()
        except BehindError:
            return True
        return False

"""Prometheus metrics. Request latency is this process's; the job figures are the whole deployment's."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from labelflip_worker.store import Store
from labelflip_worker.store.jobs import count_unfinished
from labelflip_worker.store.owned import StoredRow
from labelflip_worker.store.totals import BUCKET_SECONDS, read_totals


class Metrics(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self.registry = CollectorRegistry()
        self.request_seconds = Histogram(
            "labelflip_request_seconds",
            "Time to answer a request.",
            ["method", "route", "status"],
            registry=self.registry,
        )
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterator[Metric]:
        unfinished = count_unfinished(self._store)
        yield GaugeMetricFamily("labelflip_queue_depth", "Jobs waiting for a worker.", unfinished["queued"])
        yield GaugeMetricFamily("labelflip_jobs_running", "Jobs being computed.", unfinished["running"])

        by_method: dict[str, list[StoredRow]] = defaultdict(list)
        for total in read_totals(self._store):
            by_method[total.method].append(total)
        ended = CounterMetricFamily("labelflip_jobs", "Jobs that have ended.", labels=["method", "status"])
        failures = CounterMetricFamily(
            "labelflip_job_failures", "Failed jobs, by cause.", labels=["method", "code"]
        )
        seconds = HistogramMetricFamily(
            "labelflip_job_seconds", "Time a successful job ran.", labels=["method"]
        )
        for method, totals in by_method.items():
            counts = Counter[str]()
            for total in totals:
                counts[total.outcome] += total.jobs
            for status in ("succeeded", "cancelled"):
                ended.add_metric([method, status], counts.pop(status, 0))
            ended.add_metric([method, "failed"], counts.total())
            for code, count in counts.items():
                failures.add_metric([method, code], count)
            successes = [total for total in totals if total.outcome == "succeeded"]
            buckets = [
                (bound, sum(total.jobs for total in successes if total.bucket <= position))
                for position, bound in enumerate([*map(str, BUCKET_SECONDS), "+Inf"])
            ]
            seconds.add_metric([method], buckets, sum(total.seconds for total in successes))
        yield from (ended, failures, seconds)

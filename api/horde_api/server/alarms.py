"""What a server with `--normal` adds to its messages and its metrics."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

if TYPE_CHECKING:
    from horde import Predictions


def verdict_of(predictions: "Predictions") -> dict[str, Any]:
    if predictions.anomaly is None:
        return {}
    return {"anomaly": predictions.anomaly, "alarm": predictions.alarm, "blame": predictions.blame}


def alarm_metrics(status: Mapping[str, Any]) -> Iterator[Metric]:
    if "anomaly" not in status:
        return
    yield GaugeMetricFamily("horde_anomaly", "Over 1 is an alarm.", status["anomaly"])
    yield GaugeMetricFamily("horde_alarm", "1 or 0.", status["alarm"])
    yield CounterMetricFamily("horde_alarms", "Alarms begun since the start.", status["alarms"])
    blame = GaugeMetricFamily("horde_blame", "1 during an alarm.", labels=["sensor", "symptom"])
    if status["alarm"]:  # Or there would be a series for every sensor.
        blame.add_metric([status["blame"] or "", status["symptom"]], 1)
    yield blame

"""The operator inside your own Bytewax dataflow: `python -m bytewax.run examples.own_dataflow`.

A model predicts each delivery's minutes from its distance. The true time arrives later, and from order 1,500
on the roads are jammed.
"""

from itertools import count

import bytewax.operators as op
import numpy as np
from bytewax.connectors.stdio import StdOutSink
from bytewax.dataflow import Dataflow
from bytewax.testing import TestingSource

from driftband import Settings, calibrate

ORDERS, ON_THE_ROAD, JAMMED_FROM = 2_000, 5, 1_500


def happenings():
    random, clock = np.random.default_rng(7), count(1_767_225_600, 30)
    distances = random.uniform(1, 9, ORDERS).tolist()
    for order in range(ORDERS + ON_THE_ROAD):
        if order < ORDERS:
            yield {"kind": "ordered", "order": order, "at": next(clock), "km": distances[order]}
        if (done := order - ON_THE_ROAD) >= 0:
            minutes = 8 + 3 * distances[done] + random.normal(0, 2) + random.exponential(12) * (done >= JAMMED_FROM)
            yield {"kind": "delivered", "order": done, "at": next(clock), "minutes": minutes}


def predict(order):
    return {"stream": "lisbon", "id": order["order"], "ts": order["at"], "value": 8 + 3 * order["km"]}


def label(delivery):
    return {"stream": "lisbon", "id": delivery["order"], "ts": delivery["at"], "value": delivery["minutes"]}


def promise(interval):
    return f"order {interval['id']}: {interval['lower']:.0f} to {interval['upper']:.0f} minutes"


flow = Dataflow("deliveries")
everything = op.input("happenings", flow, TestingSource(happenings()))
ordered = op.branch("kind", everything, lambda event: event["kind"] == "ordered")
calibrated = calibrate(
    "calibrate", op.map("predict", ordered.trues, predict), op.map("label", ordered.falses, label), Settings(level=0.9)
)
shown = op.filter("sample", calibrated.intervals, lambda found: found["status"] == "ok" and found["id"].endswith("50"))
promises = op.map("promise", shown, promise)
pages = op.map("page", calibrated.alerts, lambda alert: f"{alert['kind']} {alert['state']}: {alert['message']}")
op.output("print", op.merge("lines", promises, pages), StdOutSink())

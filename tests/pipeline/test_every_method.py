import numpy as np

from driftband.schemas.settings.calibration import METHOD_OPTIONS
from tests.pipeline.rig import START_MS

RULES = {name: f'method.name = "{name}"' for name in METHOD_OPTIONS} | {
    "band": "level = [0.8, 0.95]",
    "scaled": "bounds.min = 0",
    "upper": 'sides = "upper"',
    "classes": "",
    "risk": 'risk.loss = "false-negative-rate"',
}


def traffic(first, last):
    sides = {"predictions": [], "labels": []}
    for step in range(first, last):
        rng = np.random.default_rng(step)
        probs = dict(zip("abc", rng.dirichlet([1, 1, 1]).round(3).tolist(), strict=True))
        given = {"band": {"lower": 4.0, "upper": 6.0}, "scaled": {"scale": 1.0 + step % 3}, "weighted": {"weight": 2.0}}
        truths = {"classes": "abc"[step % 3], "risk": ["a", "bc"[step % 2]]}
        for stream in RULES:
            event = {"stream": stream, "id": step, "ts": START_MS + step * 1_000}
            prediction = {"probs": probs} if stream in truths else {"value": 5.0} | given.get(stream, {})
            sides["predictions"].append(event | prediction)
            sides["labels"].append(event | {"ts": event["ts"] + 2_500, "value": truths.get(stream, rng.normal(5))})
    return sides


def test_every_method_and_score_survives_a_restart(rig):
    patterns = (f'[[streams]]\nmatch = "{stream}"\n{rule}\n' for stream, rule in RULES.items())
    rig.config.write_text(rig.config.read_text() + "".join(patterns))
    everything, middle = traffic(0, 700), START_MS + 450_000
    for early, workers in ((True, "1"), (False, "2")):
        rig.send({side: [e for e in events if (e["ts"] < middle) == early] for side, events in everything.items()})
        rig.catch_up("--workers", workers)
    rig.assert_equals_replay()
    assert not rig.read("rejects")
    assert {event["stream"] for event in rig.read("outcomes") if event["status"] == "ok"} == set(RULES)

"""Prophet feeds the pipeline: `uv run --with prophet examples/outside_model.py FOLDER`.

Every four weeks it is fitted to a shop's simulated sales so far and forecasts each day until the next fit. Any
other model takes the place of `prophet`. Its own band goes along, and driftband corrects that band.
"""

import json
import logging
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np

DAYS = [str(date(2023, 1, 1) + timedelta(day)) for day in range(1_092)]
FIRST_FIT, REFIT = 112, 28


def prophet(days, sales, coming):
    """The forecast, and the bounds of a 90% band, for each coming day."""
    import pandas as pd
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = True
    model = Prophet(interval_width=0.9, yearly_seasonality=False).fit(pd.DataFrame({"ds": days, "y": sales}))
    return model.predict(pd.DataFrame({"ds": coming}))[["yhat", "yhat_lower", "yhat_upper"]].to_numpy().tolist()


def write_events(folder, model):
    random, days = np.random.default_rng(7), np.arange(len(DAYS))
    sales = (200 + 30 * (days % 7 >= 5) + (1 + days / 200) * random.normal(0, 5, len(days))).tolist()
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "predictions.jsonl", "w") as predictions, open(folder / "labels.jsonl", "w") as labels:
        for start in range(FIRST_FIT, len(DAYS), REFIT):
            forecasts = model(DAYS[:start], sales[:start], DAYS[start : start + REFIT])
            for day, (value, lower, upper) in enumerate(forecasts, start):
                # Each forecast is sent the day before, so that its interval uses every sale known by then.
                event = {"stream": "shop", "id": DAYS[day], "ts": DAYS[day - 1], "value": value}
                print(json.dumps(event | {"lower": lower, "upper": upper}), file=predictions)
                print(json.dumps(event | {"ts": DAYS[day], "value": sales[day]}), file=labels)


if __name__ == "__main__":
    write_events(Path(sys.argv[1]), prophet)

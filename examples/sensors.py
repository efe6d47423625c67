"""Prints two days of readings from four simulated pumps. On the second evening pump-3 starts to shake."""

import json

import numpy as np

START_MS, MINUTES, BREAKS_AT = 1_767_225_600_000, 2 * 1_440, 2_500

random = np.random.default_rng(7)
for minute in range(MINUTES):
    for pump in range(1, 5):
        noise = 0.4 if pump == 3 and minute >= BREAKS_AT else 0.1
        pressure = 10 * pump + 2 * np.sin(2 * np.pi * minute / 1_440) + random.normal(scale=noise)
        reading = {"sensorId": f"pump-{pump}", "timestamp": START_MS + 60_000 * minute, "bar": round(pressure, 3)}
        print(json.dumps(reading))

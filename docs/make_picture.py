"""Writes docs/report.png, the report of simulated sensors: uv run docs/make_picture.py (needs Chromium)"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

from driftband.cli import main

_MINUTES, _BREAKS_AT, _START_MS = 720, 560, 1_767_225_600_000
_SENSORS = [f"{kind}-{number}" for kind in ("boiler", "chiller", "fan", "pump", "valve") for number in (1, 2, 3, 4)]


def _sensor(number: int, name: str) -> pl.DataFrame:
    minute, rng = np.arange(_MINUTES), np.random.default_rng(number)
    forecast = 20 + 3 * number + 3 * np.sin(minute / 40 + number)
    noise = rng.uniform(0.3, 0.6) * np.where((name == "pump-2") & (minute >= _BREAKS_AT), 3, 1)
    columns = {"ts": _START_MS + 60_000 * minute, "prediction": forecast, "label": rng.normal(forecast, noise)}
    return pl.DataFrame({"stream": name} | columns)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        pl.concat(map(_sensor, range(len(_SENSORS)), _SENSORS)).write_csv(f"{folder}/sensors.csv")
        main(["replay", f"{folder}/sensors.csv", "--out", folder])
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1360, "height": 960}, device_scale_factor=1.25)
        page.goto(Path(folder, "report.html").as_uri())
        page.wait_for_selector("#charts canvas")
        page.screenshot(path=Path(__file__).with_name("report.png"))

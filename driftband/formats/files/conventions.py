"""Tables that are known by sight: backtests, those of Prophet and Nixtla, and wide tables of readings.

Each function fills in only what the settings leave open.
"""

import re
from typing import Any

from driftband.errors import UserError
from driftband.formats.files.header import TIME_NAMES, Header, folded, listed
from driftband.schemas.settings.formats import AHEAD, ANY, InputSettings
from driftband.schemas.times import TimeRule

_MADE = ("cutoff", "forecast_origin", "origin", "origin_date", "issue_time", "issued_at", "init_time", "reference_date")
_DUE = ("target_ts", "target_time", "target_date", "target_end_date", "valid_time")
HORIZON_NAMES = ("horizon", "forecast_horizon", "steps_ahead")
NAMES = ("unique_id", "yhat", *_MADE, *_DUE)
_NO_MODEL = re.compile(r".*-(?:lo|hi|ql)-?[\\0-9.]+|fold|h")  # Nixtla's bands, and the numbers of a window and a step
_MAY_BE_HORIZONS = ("h", "lead", "lead_time", "leadtime", "ahead")
_MAY_BE_TIMES = re.compile("(?i)forecast|predict|target|valid|due|origin|issue|made|as_?of|run")
_OF_A_MODEL = ("forecast", "predicted", "pred", "y_pred", "yhat", "actual", "y_true", "truth", "observed")
_OF_A_STREAM = re.compile(r"(?:sensor|device|tag|symbol|ticker|series|host|station|item|metric)[ _]?(?:id|name)?|name")


def _with(mapping: InputSettings, **found: Any) -> InputSettings:
    return mapping.model_copy(
        update={key: value for key, value in found.items() if value and not getattr(mapping, key)}
    )


def with_stream(header: Header, mapping: InputSettings) -> InputSettings:
    return mapping if header.find("stream") else _with(mapping, stream=header.find("unique_id"))


def with_truth(header: Header, labels: InputSettings, usual: tuple[str, ...]) -> InputSettings:
    """Prophet and Nixtla call it `y`."""
    return labels if header.find(*usual) or not header.find("ds", "yhat") else _with(labels, value=header.find("y"))


def with_forecasts(header: Header, mapping: InputSettings) -> InputSettings:
    """Prophet has `yhat`. Nixtla has a column for each model."""
    if mapping.value or mapping.probs or header.find("prediction", "probs"):
        return mapping
    if yhat := header.find("yhat"):
        return _with(mapping, value=yhat)
    if not (header.find("ds") and header.find("cutoff")):
        return mapping
    others = header.numeric([header.find(name) for name in ("unique_id", "ds", "cutoff", "y", *HORIZON_NAMES)])
    models = [
        name for name in others if not _NO_MODEL.fullmatch(name) and folded(name) not in InputSettings.model_fields
    ]
    return mapping.model_copy(update={"value": models, "series": "model"}) if models else mapping


def with_times(header: Header, mapping: InputSettings) -> InputSettings:
    """A backtest says when each forecast was made, and when it fell due. No label is known before then."""

    def dated(names: tuple[str, ...]) -> str | None:
        return next((found for name in names if (found := header.find(name)) and header.holds_dates(found)), None)

    given = mapping.ts and header.resolve(mapping.ts, "predictions.ts")
    made = (header.find("ds") and header.find("cutoff")) or dated(_MADE)  # Nixtla's times may be integers
    due = header.resolve(mapping.target_ts, "predictions.target_ts") if mapping.target_ts else dated(_DUE)
    if due and not (made or given or header.find(*TIME_NAMES)):
        made = dated(("forecast_date", "forecast_time"))  # beside no target, these may mean either
    horizon = None if header.find("horizon") else header.find(*HORIZON_NAMES)
    if not made:
        return _with(mapping, horizon=horizon, target_ts=None if due in (given, header.find("target_ts")) else due)
    if not due:
        due = given if given and given != made else header.find(*TIME_NAMES)
    if not due or due == made:
        return _with(mapping, ts=made, horizon=horizon)
    mapping = mapping.model_copy(update={"ts": made if given in (None, due) else given, "target_ts": due})
    return _with(mapping, horizon=horizon or header.find("horizon") or AHEAD)


def check_no_wait_is_hidden(header: Header, used: list[str], ts: str | None) -> None:
    """For a table whose labels would be known at once. An unused column may say that they were not."""
    own = _instants(header.cells(ts)) if ts else None
    for name in header.others(used):
        if folded(name) in _MAY_BE_HORIZONS and any(str(cell) not in ("0", "1") for cell in header.cells(name)):
            fix = "predictions.horizon to it"
        elif (
            own is not None
            and header.holds_dates(name)
            and (
                (_MAY_BE_TIMES.search(name) and _instants(header.cells(name)) != own)
                or (folded(name) in TIME_NAMES and _instants(header.cells(name)) > own)
            )
        ):
            fix = "predictions.ts to the earlier time and predictions.target_ts to the later"
        else:
            continue
        raise UserError(
            f"{header.path}: the column {name!r} suggests that labels were not known at once; "
            f"set {fix}, or --delay, or add it to predictions.ignore"
        )


def _instants(cells: list[Any]) -> list[int]:
    """The first, if it is written in a standard way."""
    return [TimeRule(InputSettings()).one(cell) for cell in cells[:1]]


def as_wide(header: Header, mapping: InputSettings) -> InputSettings:
    """A time and a column for each sensor. What may be another kind of table is refused."""
    ts = mapping.ts or header.time("labels") or next(filter(header.holds_dates, header.others([])), None)
    streams = mapping.paths("stream") if mapping.stream else [header.find("stream")]
    used = [ts and header.resolve(ts, "labels.ts"), header.find("id"), *streams]
    if not (ts and (readings := header.numeric(used))) or mapping.each:
        raise header.lacks("value", "labels.value")
    if any(folded(name) in _OF_A_MODEL for name in readings):
        raise header.lacks("prediction", f'predictions.value and the truth with labels.value, or set that to "{ANY}"')
    if not any(streams) and (suspects := _may_name_streams(header, used, readings)):
        raise UserError(
            f"{header.path} may have its sensors in rows; set labels.stream to the column that names them "
            f'({listed(suspects)}), or if each column is a sensor set labels.value = "{ANY}"'
        )
    if not header.sampled:
        return _with(mapping, ts=ts, value=readings[0] if len(readings) == 1 else ANY)
    # A wildcard also finds the fields that begin later, but takes no number in text.
    in_text = [name for name in readings if any(type(cell) is str for cell in header.cells(name))]
    return _with(mapping, ts=ts, value=[ANY, *in_text] if in_text else ANY)


def _may_name_streams(header: Header, used: list[str | None], readings: list[str]) -> list[str]:
    others, times = header.others(used), list(map(str, header.cells(str(used[0]))))
    if named := [name for name in others if _OF_A_STREAM.fullmatch(folded(name))]:
        return named
    if (ids := header.find("id")) and len(set(map(str, header.cells(ids)))) < len(header.cells(ids)):
        return [ids]
    varied = [name for name in others if len(set(map(str, header.cells(name)))) > 1 and not header.holds_dates(name)]
    if 2 * len(set(times)) <= len(times) and len(others) > 1:
        return varied
    return [name for name in varied if name not in readings] if len(readings) == 1 else []

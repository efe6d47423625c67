"""The outcomes that surround a stream's alerts."""

from collections.abc import Sequence

import numpy as np

from driftband.observe.alert_log import Entry
from driftband.observe.history import Series
from driftband.schemas.batches import NS_PER_MS


def excerpt(series: Series, alerts: Sequence[Entry], reach: int) -> tuple[Series, bool]:
    """`reach` rows on each side of where each alert began, fired and ended; and whether all of those have come."""
    found, complete = {}, bool(series)
    for variant, rows in series.items():
        own = [entry for entry in alerts if entry.concerns(variant)]
        moments = [ts for e in own for ts in (e.alert.since, e.alert.ts, e.resolved_ts) if ts is not None]
        rows, wanted = rows[np.argsort(rows["ts"], kind="stable")], np.zeros(len(rows), bool)
        for place in np.searchsorted(rows["ts"] // NS_PER_MS, moments, "right").tolist():
            wanted[max(place - reach, 0) : place + reach] = True
            complete &= place + reach <= len(rows)
        if wanted.any():
            rows["before_gap"] |= ~np.append(wanted[1:], False)
            found[variant] = rows[wanted]
    return found, complete

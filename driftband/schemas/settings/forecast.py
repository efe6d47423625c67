"""The built-in forecaster, for users who have readings and no model."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from driftband.schemas.settings.base import Duration, Section

Readings = Annotated[int, Field(ge=1, le=10_000)]
Span = Annotated[Duration, Field(gt=timedelta(0))]
SHORT_LIST = Field(min_length=1, max_length=64)


class ForecastSettings(Section):
    model: Literal["last", "seasonal", "ar", "theta"] = Field(
        "last",
        description="`last`: the last reading; `seasonal`: the reading one `season` before the target; "
        "`ar`: an autoregression; `theta`: exponential smoothing with half the trend.",
    )
    horizon: Readings | Span | Annotated[list[Readings] | list[Span], SHORT_LIST] | None = Field(
        None,
        description='How far ahead: a number of readings, a duration such as "1s", or a list of either. '
        "Left out: `join.ahead` if that is set, else one reading.",
    )
    season: int | None = Field(
        None, ge=2, le=100_000, description="For `seasonal`: the readings in one cycle, such as 24."
    )
    order: int = Field(3, ge=1, le=32, description="For `ar`: how many past readings it uses.")
    memory: int = Field(500, ge=10, description="For `ar` and `theta`: about how many recent readings the fit follows.")

    def horizons(self, ahead: timedelta = timedelta(0)) -> list[int] | list[timedelta]:
        """The horizons, ascending. `ahead` is `join.ahead`."""
        given = self.horizon or ahead or 1
        return sorted(set(given if isinstance(given, list) else [given]))  # type: ignore[return-value]

    @property
    def in_time(self) -> bool:
        return isinstance(self.horizons()[0], timedelta)

    @model_validator(mode="after")
    def _season_fits_the_model(self) -> Self:
        if (self.model == "seasonal") != (self.season is not None):
            raise ValueError('`season` and model = "seasonal" go together; set both or neither')
        return self

"""The built-in forecaster, for users who have readings and no model."""

from driftband.schemas.settings.base import Section


class ForecastSettings(Section):
    pass

"""When to alert."""

from driftband.schemas.settings.base import Section


class AlertSettings(Section):
    pass

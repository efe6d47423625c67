"""The live view, metrics, and delivery of alerts to people."""

from driftband.schemas.settings.base import Section


class HttpSettings(Section):
    pass


class NotifySettings(Section):
    pass

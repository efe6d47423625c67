"""How files are read."""

from driftband.schemas.settings.base import Section


class FileSettings(Section):
    pass

"""How records are read and written."""

from driftband.schemas.settings.base import Section


class InputSettings(Section):
    pass


class OutputSettings(Section):
    pass


class RegistrySettings(Section):
    pass

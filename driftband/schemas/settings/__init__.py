"""The settings, one module a subject."""

from driftband.schemas.settings.loading import load_settings, parse_settings
from driftband.schemas.settings.root import Settings

__all__ = ["Settings", "load_settings", "parse_settings"]

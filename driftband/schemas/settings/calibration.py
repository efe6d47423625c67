"""How a stream is calibrated. `[[streams]]` can override all of it by pattern."""

from typing import Annotated

from pydantic import Field

from driftband.schemas.settings.base import Section

Level = Annotated[float, Field(gt=0, lt=1)]


class MethodSettings(Section):
    name: str = Field("cop", description="The update rule.")


class Rule(Section):
    level: Level | list[Level] = Field(0.9, description="The share of labels to cover, or a list of shares.")
    method: MethodSettings = MethodSettings()

    @property
    def levels(self) -> tuple[float, ...]:
        return tuple(sorted(set(self.level))) if isinstance(self.level, list) else (self.level,)

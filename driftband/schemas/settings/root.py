"""The whole settings file."""

import json
from datetime import timedelta
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from driftband.schemas.settings.alerts import AlertSettings, Tags
from driftband.schemas.settings.base import Section
from driftband.schemas.settings.calibration import Rule
from driftband.schemas.settings.files import FileSettings
from driftband.schemas.settings.forecast import ForecastSettings
from driftband.schemas.settings.formats import InputSettings, OutputSettings, RegistrySettings, Side
from driftband.schemas.settings.pipeline import JoinSettings, KafkaSettings, StateSettings, TopicName, TopicSettings
from driftband.schemas.settings.serving import HttpSettings, LogSettings, NotifySettings

_OPERATIONAL = ("name", "kafka", "registry", "files", "http", "notify", "log")
_OPERATIONAL_STATE = {"dir", "warm_start", "snapshot_interval", "recover", "adopt_topics"}


def overlay(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Nested tables merge; any other value in `changes` replaces the one in `base`."""
    return base | {
        key: overlay(base[key], value) if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


class StreamOverride(Section):
    """For the streams that match: these keys, and any calibration key."""

    model_config = ConfigDict(extra="allow")

    match: str = Field(description="A shell-style pattern, such as `boiler-*`. The first that matches applies.")
    alerts: dict[str, Any] = Field(default_factory=dict, description="Any keys of `[alerts]`, quiet hours included.")
    forecast: dict[str, Any] | None = Field(None, description="Any keys of `[forecast]`.")
    tags: Tags = Field(default_factory=dict, description='Repeated in its alerts, such as `{ team = "boilers" }`.')


class Watch(Section):
    """What a pattern's streams have besides their calibration."""

    alerts: AlertSettings
    forecast: ForecastSettings | None
    tags: dict[str, str]


class Settings(Rule):
    """The settings of a pipeline. Every key has a default.

    Keywords are the keys of the [settings file](settings.md), and a table is a dict. They cannot be changed afterwards.
    A bad one raises pydantic's `ValidationError`.

    >>> from driftband import Settings
    >>> settings = Settings(level=[0.8, 0.95], join={"timeout": "7d"})
    >>> settings.join.timeout.days, settings.method.name
    (7, 'auto')
    """

    name: TopicName = Field(
        "driftband", description="The consumer group, and the prefix of internal topics and transactional ids."
    )
    outcomes: Literal["misses", "all", "none"] = Field("misses", description="Which outcomes `run` publishes.")
    streams: list[StreamOverride] = Field(default_factory=list, description="Settings by stream pattern.")
    kafka: KafkaSettings = KafkaSettings()
    topics: TopicSettings = TopicSettings()
    state: StateSettings = StateSettings()
    join: JoinSettings = JoinSettings()
    alerts: AlertSettings = AlertSettings()
    predictions: InputSettings = InputSettings()
    labels: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    registry: RegistrySettings = RegistrySettings()
    files: FileSettings = FileSettings()
    forecast: ForecastSettings | None = Field(None, description="Set to make predictions from the labels.")
    http: HttpSettings = HttpSettings()
    notify: NotifySettings = NotifySettings()
    log: LogSettings = LogSettings()

    def rules(self) -> dict[str, Rule]:
        """The rule for each pattern, in order of precedence. The last pattern is `*`."""
        shared = self.model_dump(include=set(Rule.model_fields), exclude_unset=True)
        rules: dict[str, Rule] = {}
        for override in [*self.streams, StreamOverride(match="*")]:
            changes = override.model_extra or {}
            # One method's options mean something else, or nothing, to another.
            named = changes["method"].get("name") if isinstance(changes.get("method"), dict) else None
            base = shared if named in (None, self.method.name) else shared | {"method": {}}
            rules.setdefault(override.match, Rule.model_validate(overlay(base, changes)))
        return rules

    def watches(self, workers: int = 1) -> dict[str, Watch]:
        """For each pattern of `rules`. Those with no page budget of their own share the pipeline's, as do workers."""
        overrides: dict[str, StreamOverride] = {}
        for override in [*self.streams, StreamOverride(match="*")]:
            overrides.setdefault(override.match, override)
        share = {"false_pages_per_month": max(self.alerts.false_pages_per_month / len(overrides), 1e-9)}
        alerts = self.alerts.model_dump(exclude_unset=True) | share
        watches = {}
        for pattern, override in overrides.items():
            forecast = self.forecast and self.forecast.model_dump(exclude_unset=True)
            if override.forecast is not None:
                # Another model has no use for the top level's season.
                unseasonal = override.forecast.get("model", "seasonal") != "seasonal"
                forecast = (forecast or {}) | ({"season": None} if unseasonal else {}) | override.forecast
            own = Watch.model_validate(
                {"alerts": alerts | override.alerts, "forecast": forecast, "tags": override.tags}
            )
            budget = {"false_pages_per_month": own.alerts.false_pages_per_month / workers}
            watches[pattern] = own.model_copy(update={"alerts": own.alerts.model_copy(update=budget)})
        return watches

    def shares_state(self) -> bool:
        """Whether one series' labels can change another's intervals."""
        return any(rule.pool or rule.joint for rule in self.rules().values())

    def input_sides(self) -> dict[str, list[Side]]:
        """Each input topic, those of labels first, and what it holds."""
        sides: dict[str, list[Side]] = {}
        wanted: list[Side] = ["labels"] if self.forecast else ["labels", "predictions"]
        for side in wanted:
            for topic in self.topics.of(side):
                sides.setdefault(topic, []).insert(0, side)
        return sides

    def output_settings(self) -> str:
        """As JSON, the settings that decide what is published. They are stored, so they hold no secret."""
        left_out = dict.fromkeys(_OPERATIONAL, True) | {"state": _OPERATIONAL_STATE}
        table = self.model_dump(mode="json", exclude=left_out, exclude_unset=True)
        return json.dumps(
            {key: value for key, value in table.items() if value != {} or key == "forecast"}, sort_keys=True
        )

    def with_output_settings(self, stored: str) -> "Settings":
        """These settings, but with those that decide what is published as they once were."""
        then = Settings.model_validate_json(stored)
        state = then.state.model_copy(update={name: getattr(self.state, name) for name in _OPERATIONAL_STATE})
        return then.model_copy(update={name: getattr(self, name) for name in _OPERATIONAL} | {"state": state})

    @model_validator(mode="after")
    def _forecasts_in_time_join_by_time(self) -> Self:
        forecasts = [watch.forecast for watch in self.watches().values() if watch.forecast]
        if len({isinstance(forecast.horizons(self.join.ahead)[0], timedelta) for forecast in forecasts}) > 1:
            raise ValueError("one pipeline joins one way, so give every forecast's horizon in time, or all in readings")
        if any(forecast.in_time for forecast in forecasts) and "by" not in self.join.model_fields_set:
            object.__setattr__(self, "join", self.join.model_copy(update={"by": "next"}))
        return self

    @model_validator(mode="after")
    def _overrides_are_valid_and_get_their_features(self) -> Self:
        if any(rule.method.features_read for rule in self.rules().values()):
            object.__setattr__(self, "predictions", self.predictions.wanting_features())
        return self

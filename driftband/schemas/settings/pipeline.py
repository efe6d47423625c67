"""Where the pipeline reads, writes and keeps its state, and how it joins."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from driftband.schemas.settings.base import Duration, Section

TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
TopicNames = TopicName | Annotated[list[TopicName], Field(min_length=1)]


class KafkaSettings(Section):
    brokers: str = Field("localhost:9092", min_length=1, description="Bootstrap servers, separated by commas.")
    client: dict[str, str | bool | int | float] = Field(
        default_factory=dict, repr=False, description="Passed to librdkafka: SASL, TLS and tuning."
    )
    oauth_callback: str | None = Field(
        None, description="`module:function` that returns an OAuth token and its expiry in epoch seconds."
    )
    start: Literal["earliest", "latest"] = Field("earliest", description="Where a new pipeline starts reading.")
    on_lost_input: Literal["stop", "skip"] = Field(
        "stop", description="What to do when retention or a recreated topic has removed unread records."
    )


class TopicSettings(Section):
    predictions: TopicNames = Field("predictions", description="One topic or a list.")
    labels: TopicNames = Field("labels", description="One topic or a list; may be the predictions' topic.")
    intervals: TopicName = Field("intervals", description="Created if missing, like the other outputs.")
    outcomes: TopicName = Field("outcomes", description="Each label beside the interval published for it.")
    alerts: TopicName = Field("alerts", description="Every alert, firing and resolved.")
    rejects: TopicName = Field("rejects", description="Records that could not be used, with the reason.")

    def of(self, side: Literal["predictions", "labels"]) -> list[str]:
        names = getattr(self, side)
        return [names] if isinstance(names, str) else names

    @property
    def outputs(self) -> dict[str, str]:
        return {role: getattr(self, role) for role in ("intervals", "outcomes", "alerts", "rejects")}

    @model_validator(mode="after")
    def _no_loop(self) -> Self:
        if both := {*self.of("predictions"), *self.of("labels")} & set(self.outputs.values()):
            raise ValueError(f"{both.pop()!r} is both an input and an output; give the output its own topic")
        return self


class StateSettings(Section):
    dir: Path = Field(
        Path("driftband-state"),
        description="The state folder of version 0.1.0. State found there is taken into Kafka, once.",
    )
    warm_start: Path | None = Field(
        None, description="A file from `replay --save-state`, from which a new pipeline begins."
    )
    snapshot_interval: Duration | None = Field(
        None, description="Time between snapshots. Left out: when one costs far less than the work it saves a restart."
    )
    recover: bool = Field(
        False, description="Go on when state cannot be rebuilt, accepting that calibration may be lost."
    )
    adopt_topics: bool = Field(
        False, description="The pipeline stored under this `name` is this one, though its topics have changed."
    )
    on_changed_method: Literal["stop", "relearn"] = Field(
        "stop", description="What to do with streams whose stored calibration does not fit the settings."
    )
    max_streams: int = Field(
        1_200_000,
        ge=8,
        description="For each worker. Past this, the most overdue streams are evicted.",
    )
    idle: Duration = Field(
        timedelta(days=45),
        description="A stream is evicted after this much wall time in silence, and ten times its longest gap.",
    )


class JoinSettings(Section):
    by: Literal["id", "time", "next"] = Field(
        "id",
        description="`id`; `time`: the first label within `tolerance` of the target time; "
        "`next`: the first label at or after the target time.",
    )
    ahead: Duration = Field(
        timedelta(0), description="In joins by time, the target is `ts` plus this when `target_ts` is absent."
    )
    tolerance: Duration | None = Field(
        None, description="How far a label may be from the target. Left out: exact for `time`, any for `next`."
    )
    timeout: Duration | None = Field(
        None, description="How long a record may wait, in event time. Off, so that slow labels are not lost."
    )
    max_waiting: int = Field(
        1_000_000,
        ge=8,
        description="Unmatched records kept by each worker. Past this, the streams with the most are thinned.",
    )
    remember: int | None = Field(
        None,
        ge=8,
        description="Matched records kept, to spot repeats and serve another model's late prediction. "
        "Left out: 32 a stream, but from 400,000 to 2,000,000 for each worker.",
    )

    @model_validator(mode="after")
    def _time_keys_need_a_time_join(self) -> Self:
        if self.by == "id" and (self.ahead or self.tolerance is not None):
            raise ValueError('`ahead` and `tolerance` need join.by = "time" or "next"')
        return self

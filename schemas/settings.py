"""Every setting, with its default. A docstring says what raising a threshold costs."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from hpe.schemas.choices import (
    MAX_FRAME_RATE,
    MAX_OFFSET_M,
    DateOrder,
    DetectorName,
    EstimatorName,
    Impressions,
    RuleName,
)
from hpe.schemas.errors import InputError


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, validate_default=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _empty_text_is_the_default(cls, value: object, info: ValidationInfo) -> object:
        """TOML has no null, and a store keeps a setting until it is given another value."""
        return cls.model_fields[info.field_name or ""].default if value == "" else value


class Extraction(Section):
    """What is read from a video. Changing one of these decodes the recordings again."""

    detector: DetectorName = "net"
    estimator: EstimatorName = "net"
    samples_per_s: float = Field(default=5, ge=1, le=30)
    """Time and storage grow with it."""
    max_side_px: int = Field(default=1920, ge=160, le=8192)
    """Larger frames are reduced to this. Raising it finds smaller faces, more slowly."""
    max_gap_s: float = Field(default=3600, gt=1)
    """In MPEG-TS, a longer jump of the timestamps is a reset clock and not lost footage."""
    model_dir: Path | None = None
    """A folder whose model files take the place of the shipped ones."""
    provider: str = "CPUExecutionProvider"


class Attention(Section):
    """How poses become states. Changing one of these needs only `hpe aggregate`."""

    rule: RuleName = "calibrated"
    yaw_tolerance_deg: float = Field(default=21, gt=0, le=90)
    """How far past the screen's side a head may point; the gaze gets less.
    Raising it counts sideways looks."""
    pitch_tolerance_deg: float = Field(default=10, gt=0, le=90)
    """How far below the screen the gaze may be. Raising it counts looks at a phone."""
    min_look_s: float = Field(default=0.5, ge=0, le=10)
    """Shorter looks, to the screen or from it, are noise. Raising it erases real ones."""
    screen_width_m: float = Field(default=1.2, gt=0, le=20)
    screen_height_m: float = Field(default=0.7, gt=0, le=20)
    camera_right_m: float = Field(default=0, ge=-MAX_OFFSET_M, le=MAX_OFFSET_M)
    """How far the camera is to the right of the screen's centre, as the viewers see it."""
    camera_above_m: float = Field(default=0, ge=-MAX_OFFSET_M, le=MAX_OFFSET_M)
    camera_fov_deg: float = Field(default=70, ge=10, le=170)
    """The horizontal field of view, which turns the size of a face into its distance."""
    base_yaw_deg: float = Field(default=25, gt=0)
    """T1 of the base-frame rule."""
    base_pitch_deg: float = Field(default=15, gt=0)
    """T2 of the base-frame rule."""
    base_motion_faces: float = Field(default=0.5, gt=0)
    """T3 of the base-frame rule, in widths of the face."""


class Ads(Section):
    """How airings are measured."""

    programme_s: float = Field(default=30, ge=0, le=900)
    """How much programme on each side of a break an ad is compared with."""
    break_gap_s: float = Field(default=10, ge=0)
    """Ads closer than this belong to one break."""
    max_weight: float = Field(default=5, gt=1)
    """With targets, no home weighs more than this many times the mean."""
    channel_aliases: dict[str, str] = {}
    """Another name of a channel, such as `ITV1 HD`, and its usual name."""

    @field_validator("channel_aliases")
    @classmethod
    def _aliases_lead_to_names(cls, aliases: dict[str, str]) -> dict[str, str]:
        others = {a.casefold() for a, name in aliases.items() if a.casefold() != name.casefold()}
        for name in aliases.values():
            if name.casefold() in others:
                raise ValueError(f"{name!r} is itself an alias; give the channel's usual name")
        return aliases


class Inputs(Section):
    """How manifests and logs are read, where they do not say it themselves."""

    timezone: str | None = None
    date_order: DateOrder | None = None
    timecode_fps: float | None = Field(default=None, gt=0, le=120)
    frame_rate: float | None = Field(default=None, gt=0, le=MAX_FRAME_RATE)
    """Of raw H.264 and HEVC streams that state none."""
    impressions: Impressions = "people"
    """What an ad log's `impressions` count: people in the room, or sets that are on."""
    start_time_pattern: str | None = None
    """A `strptime` pattern that finds a recording's start in its path."""
    creatives: str | None = None
    """The folder of the ads' own files. Sound is opened only if there is one."""
    manifest_columns: dict[str, str] = {}
    """Our column's name, and the heading that the file uses for it."""
    ad_columns: dict[str, str] = {}
    tuning_columns: dict[str, str] = {}
    truth_columns: dict[str, str] = {}


class Job(Section):
    """Where the work runs, and within which limits. None of it changes what a video shows."""

    workers: int | None = Field(default=None, ge=1)
    scheduler: str | None = None
    ads_only: bool = False
    """Decode only the ad breaks, and the programme around them."""
    retry_failed: bool = False
    stall_s: float = Field(default=120, gt=0)
    """A video that yields no frame for this long has hung."""
    deadline_s_per_mb: float = Field(default=60, gt=0)
    """A video's whole deadline is this for each megabyte, on top of `stall_s`."""
    memory_mb: int = Field(default=2000, ge=200)
    """A video may take this much memory, and a tenth of its file's size more."""
    wait_for_workers_s: float = Field(default=600, gt=0)


class Settings(Section):
    extraction: Extraction = Extraction()
    attention: Attention = Attention()
    ads: Ads = Ads()
    inputs: Inputs = Inputs()
    job: Job = Job()

    @classmethod
    def from_dict(cls, sections: dict[str, Any], origin: str = "settings") -> Self:
        try:
            return cls.model_validate(sections)
        except ValidationError as error:
            lines = [_explain(origin, dict(problem)) for problem in error.errors()]
            raise InputError("\n".join(lines)) from None

    def changed(self, **values: Any) -> Self:
        """Return a copy with settings replaced by name, in any section. None is no change."""
        sections = self.model_dump(exclude_unset=True)
        for name, value in values.items():
            if name not in SECTION_OF:
                raise InputError(f"There is no setting called {name!r}.")
            if value is not None:
                sections.setdefault(SECTION_OF[name], {})[name] = value
        return self.from_dict(sections)

    def over(self, earlier: "Settings") -> Self:
        """Return these settings, with `earlier`'s value for each that was not given."""
        old, new = (settings.model_dump(exclude_unset=True) for settings in (earlier, self))
        return self.from_dict({name: old.get(name, {}) | new.get(name, {}) for name in old | new})


SECTION_OF = {name: part for part, values in Settings().model_dump().items() for name in values}


def _explain(origin: str, problem: dict[str, Any]) -> str:
    place = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{origin}: {place} = {problem['input']!r}: {problem['msg']}."
    section = SECTION_OF.get(problem["loc"][-1])
    return f"{origin}: {place} " + (f"belongs under [{section}]." if section else "is no setting.")

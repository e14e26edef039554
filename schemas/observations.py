"""What is stored of each recording: what was seen and heard, with no pixel, sound or judgement."""

# ruff: noqa: RUF009  # `stored` returns a dataclass field, as `dataclasses.field` does

import json
import math
from dataclasses import asdict, dataclass, field, replace
from typing import NamedTuple, Self

import pyarrow as pa

from hpe.schemas.arrow import (
    FLAG,
    MEASURE,
    NUMBER,
    RECORDING_ID,
    TEXT,
    TRACK_ID,
    Column,
    Record,
    column,
    stored,
)

HISTOGRAM_BINS = 8
HISTOGRAM_SHAPE = (2, 3, HISTOGRAM_BINS)
"""Hair, then clothes; lightness, blueness, redness; bins."""
ACTIVITY_SHAPE = (12, 16)
"""Rows and columns of the blocks into which a picture is divided, whatever its shape."""
CLEAR_ACTIVITY = 50

T_S = column("t_s", NUMBER, "Time from the recording's first frame")
MEASURED_S = column(
    "measured_s", NUMBER, "When it was measured. Before `t_s` if its pixels have not changed since"
)
MOVEMENT_PX = column(
    "movement_px",
    MEASURE,
    "Movement against the room since the last search, where that was measured",
)
DEFORMATION_PX = column("deformation_px", MEASURE, "The part of it that no flat picture can make")
MISFIT = column("misfit", MEASURE, "How much a flat picture leaves unexplained, over its contrast")
FRAMED = column("framed", MEASURE, "How fully four straight edges enclose it, 0 to 1")

FRAMES = pa.schema(
    [
        RECORDING_ID,
        T_S,
        column("duration_s", NUMBER, "The row stands for this long, up to the next row"),
        column("measured", FLAG, "Whether the room could be seen"),
        column("reason", TEXT, "`dark`, `covered`, `frozen`, `damaged`, `missing` or `skipped`"),
        column("skimmed", FLAG, "Whether the room was still, and not decoded up to the next row"),
        column("brightness", MEASURE, "Mean grey level, 0 to 255; null where there is no frame"),
        column(
            "change", MEASURE, "Most grey levels that an 8 px block changed since the row before"
        ),
        column("noise", MEASURE, "Share of the picture in which blocks both rose and fell"),
        column("searched", FLAG, "Whether it was searched for people, about once a second"),
        column(
            "activity",
            pa.list_(pa.uint8()),
            "Change in 12 by 16 blocks since the last search. From 50 it is clear",
        ),
    ]
)

MAX_OVERLAP_S = 2.0
"""Two airings that share more time than this cannot both be right."""
AS_GOOD = 0.95


@dataclass(slots=True, kw_only=True)
class Faces(Record):
    """Faces, from the face network to the attention rules. To add a measurement, declare it here
    and set it where it is measured; tracking, storing and reading carry every field."""

    t_s: Column = stored(T_S)
    measured_s: Column = stored(MEASURED_S)
    track_id: Column = stored(TRACK_ID)
    xywh: Column = stored(
        column("x", MEASURE, "Left edge of the box, in pixels"),
        column("y", MEASURE, "Top edge of the box"),
        column("w", MEASURE, "Width of the box"),
        column("h", MEASURE, "Height of the box, hairline to chin"),
        in_pixels=True,
    )
    angles_deg: Column = stored(
        column("yaw_deg", MEASURE, "Positive with the nose to the image's left; null if unseen"),
        column("pitch_deg", MEASURE, "Positive with the nose lifted"),
        column("roll_deg", MEASURE, "Positive clockwise"),
    )
    pose_error_deg: Column = stored(
        column("pose_error_deg", MEASURE, "The estimator's own guess of its error, if it has one")
    )
    seen: Column = stored(
        column("seen", FLAG, "True if the face was seen, false if only its place was followed")
    )
    confidence: Column = stored(column("confidence", MEASURE, "That the box holds a face, 0 to 1"))
    motion: Column = stored(
        column("motion_x", MEASURE, "Motion since the sample before, in pixels; null if unknown"),
        column("motion_y", MEASURE, "The same, downwards"),
        in_pixels=True,
    )
    face_change: Column = stored(
        column("face_change", MEASURE, "How much the face changed, over its own contrast")
    )
    body_change: Column = stored(
        column("body_change", MEASURE, "If unseen: the same for head and shoulders")
    )
    body_match: Column = stored(
        column("body_match", MEASURE, "If unseen: likeness of the place to the person, -1 to 1")
    )
    colours: Column = stored(
        column("colours", pa.list_(pa.uint8()), "Histograms of hair and clothes, now and then"),
        length=math.prod(HISTOGRAM_SHAPE),
    )
    movement_px: Column = stored(MOVEMENT_PX, in_pixels=True)
    deformation_px: Column = stored(DEFORMATION_PX, in_pixels=True)
    misfit: Column = stored(MISFIT)
    framed: Column = stored(FRAMED)
    gaze_deg: Column = stored(
        column("gaze_yaw_deg", MEASURE, "Of head and eyes together; 0 is towards the camera"),
        column("gaze_pitch_deg", MEASURE, "The same, positive upwards"),
    )
    gaze_error_deg: Column = stored(
        column("gaze_error_deg", MEASURE, "The eye network's own guess of its error")
    )
    eyes_closed: Column = stored(
        column("eyes_closed", MEASURE, "That the eyes are closed or far lowered, 0 to 1")
    )
    eyes_readable: Column = stored(
        column("eyes_readable", MEASURE, "That the eyes can be read at all, 0 to 1")
    )

    @property
    def centre(self) -> Column:
        return self.xywh[..., :2] + self.xywh[..., 2:] / 2

    @property
    def size(self) -> Column:
        """The longer side, which neither a turned nor a rolled head changes much."""
        return self.xywh[..., 2:].max(axis=-1)


@dataclass(slots=True, kw_only=True)
class Bodies(Record):
    """The person detector's boxes, weak ones too. Some are furniture or pictures."""

    t_s: Column = stored(T_S)
    measured_s: Column = stored(MEASURED_S)
    xywh: Column = stored(
        column("x", MEASURE, "Left edge of what shows of the person, in pixels"),
        column("y", MEASURE, "Top edge"),
        column("w", MEASURE, "Width"),
        column("h", MEASURE, "Height"),
        in_pixels=True,
    )
    confidence: Column = stored(column("confidence", MEASURE, "That it is a person, 0 to 1"))
    head_xywh: Column = stored(
        column("head_x", MEASURE, "Left edge of the head, hair included"),
        column("head_y", MEASURE, "Top edge of the head"),
        column("head_w", MEASURE, "Width of the head"),
        column("head_h", MEASURE, "Height of the head"),
        in_pixels=True,
    )
    trunk: Column = stored(
        column("neck_x", MEASURE, "The middle of the shoulders, from the left"),
        column("neck_y", MEASURE, "The same, from the top"),
        column("hips_x", MEASURE, "The middle of the hips, which may be hidden or out of view"),
        column("hips_y", MEASURE, "The same, from the top"),
        in_pixels=True,
    )
    head_misfit: Column = stored(column("head_misfit", MEASURE, "The `misfit` of the head alone"))
    head_confidence: Column = stored(
        column("head_confidence", MEASURE, "That the head shows there; if low, its box is a guess")
    )
    movement_px: Column = stored(MOVEMENT_PX, in_pixels=True)
    deformation_px: Column = stored(DEFORMATION_PX, in_pixels=True)
    misfit: Column = stored(MISFIT)
    framed: Column = stored(FRAMED)
    colours: Column = stored(
        column("colours", pa.list_(pa.uint8()), "Histograms of the trunk's upper and lower half"),
        length=math.prod(HISTOGRAM_SHAPE),
    )


FACES, BODIES = Faces.schema(), Bodies.schema()
BY_RECORDING = {"frames": FRAMES, "faces": FACES, "bodies": BODIES}


class Guess(NamedTuple):
    ad_id: str
    start_s: float
    """The ad's own start, which is before the recording's if that began during the ad."""
    duration_s: float
    speed: float = 1
    """The ad's own seconds in each that it was played for."""

    @property
    def end_s(self) -> float:
        return self.start_s + self.duration_s / self.speed


class Heard(NamedTuple):
    """One airing."""

    guesses: tuple[Guess, ...]
    """More than one if the part that was heard fits several creatives."""
    from_s: float
    to_s: float
    """It was on screen between these, heard or muted."""
    heard_s: float
    """The time from `from_s` to `to_s`, less any lapse between them."""
    evidence: float

    def shared_s(self, other: "Heard") -> float:
        return min(self.to_s, other.to_s) - max(self.from_s, other.from_s)

    def stretched(self, factor: float) -> "Heard":
        guesses = tuple(
            one._replace(start_s=round(one.start_s * factor, 3), speed=round(one.speed / factor, 3))
            for one in self.guesses
        )
        from_s, to_s, heard_s = (round(factor * t_s, 3) for t_s in self[1:4])
        return Heard(guesses, from_s, to_s, heard_s, self.evidence)

    def shifted(self, by_s: float) -> "Heard":
        guesses = tuple(guess._replace(start_s=guess.start_s + by_s) for guess in self.guesses)
        return self._replace(guesses=guesses, from_s=self.from_s + by_s, to_s=self.to_s + by_s)


@dataclass(frozen=True, kw_only=True)
class Hearing:
    """The result of listening to one recording. The catalogue keeps it as JSON."""

    library: str
    """Names the creatives and the parameters that it was searched with."""
    content: str
    fingerprint: str | None
    """These two say which file was listened to, as they do in an `Outcome`."""
    error: str | None = None
    """Why the file could not be opened."""
    duration_s: float = 0.0
    """Of the sound. 0 if the file has none."""
    picture_s: float | None = None
    """The length of the picture, if the file says."""
    heard: list[Heard] = field(default_factory=list)
    audible: list[tuple[float, float]] = field(default_factory=list)
    """When the room had more than a steady noise in it."""

    def keeping(self, earlier: "Hearing") -> Self:
        """Keep what was heard before, since its creative may be gone or edited.

        It gives way to what matches as well: a renamed creative does, and another edit does not.
        """
        heard = list(self.heard)
        for old in earlier.heard:
            rivals = [
                new for new in heard if new.shared_s(old) > min(MAX_OVERLAP_S, old.heard_s / 2)
            ]
            if all(new.evidence < AS_GOOD * old.evidence for new in rivals):
                heard = [new for new in heard if new not in rivals] + [old]
        return replace(self, heard=sorted(heard, key=lambda part: part.from_s))

    def to_json(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str) -> Self:
        parsed = json.loads(text)
        heard = [
            Heard(tuple(Guess(*g) for g in guesses), *rest) for guesses, *rest in parsed["heard"]
        ]
        return cls(
            **parsed | {"heard": heard, "audible": [tuple(pair) for pair in parsed["audible"]]}
        )

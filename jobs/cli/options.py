"""Arguments that several commands share. An option that is not given leaves its setting alone."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hpe.schemas import choices

Recordings = Annotated[
    str, Argument(metavar="RECORDINGS", help="A video, folder, glob or manifest; a path or URL.")
]
Store = Annotated[str, Argument(metavar="STORE", help="The store: a folder or URL.")]
Out = Annotated[str, Option(metavar="STORE", help="The store to make or add to: a folder or URL.")]
Ads = Annotated[str | None, Option(metavar="LOG", help="An ad log: CSV, TSV, xlsx or Parquet.")]
Tuning = Annotated[
    str | None, Option(metavar="LOG", help="Which home showed which channel, and when.")
]
Replaces = Annotated[
    str | None,
    Option(metavar="LOG", help="The stored log that this one corrects, if its path was another."),
]
Creatives = Annotated[
    str | None,
    Option(metavar="DIR", help="The ads' own video or sound files, to find them by their sound."),
]
Settings = Annotated[
    str | None, Option("--settings", "--config", metavar="FILE", help="A TOML file of settings.")
]
Workers = Annotated[
    int | None, Option(help="Videos at a time, on this machine. [default: one a core]")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="A Dask scheduler to run on instead.")
]
_PAPERS = "The papers' methods, and other models"
Detector = Annotated[
    choices.DetectorName | None,
    Option(help="What finds faces. [default: net]", rich_help_panel=_PAPERS),
]
Estimator = Annotated[
    choices.EstimatorName | None,
    Option(help="What reads their pose. [default: net]", rich_help_panel=_PAPERS),
]
Rule = Annotated[
    choices.RuleName | None,
    Option(help="What judges attention. [default: calibrated]", rich_help_panel=_PAPERS),
]
ModelDir = Annotated[
    Path | None, Option(metavar="FOLDER", help="Model files to use in place of the shipped ones.")
]
SamplesPerS = Annotated[float | None, Option(help="Frames measured each second. [default: 5]")]
Timezone = Annotated[
    str | None, Option(metavar="ZONE", help="For times that state none, such as Europe/London.")
]
DateOrder = Annotated[choices.DateOrder | None, Option(help="For dates such as 03/04/2026.")]
TimecodeFps = Annotated[float | None, Option(help="The frame rate of SMPTE timecodes in the log.")]
WhatImpressions = Annotated[
    choices.Impressions | None,
    Option(help="What the log's impressions count: people in the room, or sets. [default: people]"),
]
FrameRate = Annotated[
    float | None, Option(help="Of raw H.264 and HEVC streams that do not state theirs.")
]
AdsOnly = Annotated[
    bool | None,
    Option(
        "--ads-only/--no-ads-only", help="Decode only the ad breaks and the programme beside them."
    ),
]
RetryFailed = Annotated[
    bool | None, Option("--retry-failed", help="Try failed videos again, even if unchanged.")
]
Teachers = Annotated[Path | None, Option(metavar="FOLDER", help="The teacher models' files.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
Roi = Annotated[bool, Option("--roi", help="For coarse-to-fine: learn a region of interest first.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]

STOPPED, SOME_INPUTS_FAILED = 1, 3

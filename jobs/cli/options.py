"""Arguments that several commands share. An option that is not given leaves its setting alone."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from hpe.schemas import choices

_INPUTS, _SPEED = "Inputs that leave something unsaid", "Speed"
_PAPERS = "The papers' methods, and other models"


class Sectioned(TyperCommand):
    """Plain help, with what a nightly user needs first and the other options under headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {
            name: [] for name in ("Arguments", "Options", _INPUTS, _SPEED, _PAPERS)
        }
        for given in self.get_params(ctx):
            usual = f"{given.param_type_name.capitalize()}s"
            section = getattr(given, "rich_help_panel", None) or usual
            sections[section].append(given.get_help_record(ctx))
        for name, records in sections.items():
            if records:
                with formatter.section(name):
                    formatter.write_dl(records)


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
Targets = Annotated[
    str | None,
    Option(metavar="FILE", help="A population's shares, to weight the homes: column,value,share."),
]
Creatives = Annotated[
    str | None,
    Option(metavar="DIR", help="The ads' own video or sound files, to find them by their sound."),
]
Settings = Annotated[
    str | None, Option("--settings", "--config", metavar="FILE", help="A TOML file of settings.")
]
Workers = Annotated[
    int | None,
    Option(help="Videos at a time, on this machine. [default: one a core]", rich_help_panel=_SPEED),
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="A Dask scheduler to run on instead.", rich_help_panel=_SPEED),
]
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
    Path | None,
    Option(
        metavar="FOLDER",
        help="Model files to use in place of the shipped ones.",
        rich_help_panel=_PAPERS,
    ),
]
SamplesPerS = Annotated[
    float | None, Option(help="Frames measured each second. [default: 5]", rich_help_panel=_SPEED)
]
Timezone = Annotated[
    str | None,
    Option(
        metavar="ZONE",
        help="For times that state none, such as Europe/London.",
        rich_help_panel=_INPUTS,
    ),
]
DateOrder = Annotated[
    choices.DateOrder | None, Option(help="For dates such as 03/04/2026.", rich_help_panel=_INPUTS)
]
TimecodeFps = Annotated[
    float | None,
    Option(help="The frame rate of SMPTE timecodes in the log.", rich_help_panel=_INPUTS),
]
WhatImpressions = Annotated[
    choices.Impressions | None,
    Option(
        help="What the log's impressions count: people in the room, or sets. [default: people]",
        rich_help_panel=_INPUTS,
    ),
]
FrameRate = Annotated[
    float | None,
    Option(help="Of raw H.264 and HEVC streams that do not state theirs.", rich_help_panel=_INPUTS),
]
AdsOnly = Annotated[
    bool | None,
    Option(
        "--ads-only/--no-ads-only",
        help="Decode only the ad breaks and the programme beside them.",
        rich_help_panel=_SPEED,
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

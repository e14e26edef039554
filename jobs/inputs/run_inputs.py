"""Read everything that a command was given, and report all its problems together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from hpe.jobs.inputs import ad_log, recordings, timestamps, tuning_log
from hpe.jobs.inputs.creatives import CreativeFolder
from hpe.jobs.inputs.creatives import find as find_creatives
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.inputs.targets import read as read_targets
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.index import Shares
from hpe.schemas.settings import Inputs

T = TypeVar("T")


@dataclass(frozen=True)
class RunInputs:
    listing: recordings.Listing | None
    ads: ad_log.AdLog | None
    tuning: pd.DataFrame | None
    replaces: Location | None = None
    """The stored log that `ads` or `tuning` corrects, if that has another path."""
    creatives: CreativeFolder | None = None
    targets: Shares | None = None


def read(
    videos: Location | None,
    ads: Location | None,
    tuning: Location | None,
    settings: Inputs,
    replaces: Location | None = None,
    creatives: Location | None = None,
    targets: Location | None = None,
) -> RunInputs:
    _check(settings)
    problems = Problems()

    def attempt(
        reader: Callable[[Location, Inputs, Problems], T], where: Location | None
    ) -> T | None:
        try:
            return None if where is None else reader(where, settings, problems)
        except InputError as error:
            problems.add(str(error))
            return None

    inputs = RunInputs(
        attempt(recordings.find, videos),
        attempt(ad_log.read, ads),
        attempt(tuning_log.read, tuning),
        replaces,
        attempt(find_creatives, creatives),
        attempt(read_targets, targets),
    )
    problems.raise_any()
    if inputs.listing and inputs.creatives:
        _leave_out(inputs.creatives, inputs.listing)
    return inputs


def _leave_out(creatives: CreativeFolder, listing: recordings.Listing) -> None:
    """The folder of creatives may lie inside that of the recordings."""
    ads = {file.source for file in creatives.files}
    listing.recordings = [item for item in listing.recordings if item.source not in ads]
    if not listing.recordings:
        raise InputError(
            "Every recording is also a creative. Keep the ads in a folder of their own."
        )


def _check(settings: Inputs) -> None:
    for name, check in (
        ("timezone", timestamps.zone),
        ("start_time_pattern", timestamps.pattern_regex),
    ):
        try:
            if value := getattr(settings, name):
                check(value)
        except ValueError as error:
            raise InputError(f"The setting {name} {error}") from None

"""Read everything that a command was given, and report all its problems together."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from hpe.jobs.inputs import ad_log, recordings, timestamps, tuning_log
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.locations import Location
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Inputs

T = TypeVar("T")


@dataclass(frozen=True)
class RunInputs:
    listing: recordings.Listing | None
    ads: ad_log.AdLog | None
    tuning: pd.DataFrame | None
    replaces: Location | None = None
    """The stored log that `ads` or `tuning` corrects, if that has another path."""


def read(
    videos: Location | None,
    ads: Location | None,
    tuning: Location | None,
    settings: Inputs,
    replaces: Location | None = None,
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
    )
    problems.raise_any()
    return inputs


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

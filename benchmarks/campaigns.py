"""Scripted campaigns, written straight into a store's derived tables, so that large ones are quick.

Spots are placed as a buyer would place them, and never at random. Each airing has one viewer.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import hpe
from hpe.jobs import opening
from hpe.jobs.stages import roll_up
from hpe.jobs.store import derived
from hpe.jobs.store.files import Files, with_schema
from hpe.schemas import tables
from hpe.schemas.index import DerivedDate

FIRST_DAY, LOOK_S = pd.Timestamp("2026-03-01", tz="UTC"), 3
HOME_SPREAD, AIRING_SPREAD, SPOT_LUCK = 0.1, 0.15, 0.03

Curve = Callable[[pd.DataFrame], pd.Series]
"""What is added to the chance of watching, from airings that also have a `second`."""


def spots(rng: np.random.Generator, count: int, days: int = 14, **columns: object) -> pd.DataFrame:
    """Each column is a value, a list to choose from, or a dict of values and their shares."""
    usual = {"channel": ["One", "Two"], "programme": ["News", "Film", "Quiz"], "duration_s": 15}
    usual |= {"daypart": ["afternoon", "prime time"], "slot": ["first", "middle", "last"]}
    usual |= {"cost": 500.0, "impressions": 100_000.0, "currency": "GBP", "day": list(range(days))}

    def drawn(value: object) -> object:
        if isinstance(value, dict):
            return rng.choice(list(value), count, p=list(value.values()))
        return rng.choice(value, count) if isinstance(value, list) else value

    return pd.DataFrame({name: drawn(own) for name, own in (usual | columns).items()}, range(count))


def airings(rng: np.random.Generator, logged: pd.DataFrame, homes: int, each: int) -> pd.DataFrame:
    """Show each spot to `each` homes. One with a `lean` goes mostly to the odd, older ones."""
    logged = logged.sample(frac=1, random_state=rng).sort_values("day", kind="stable")
    logged = logged.assign(
        spot_id=np.arange(len(logged)), luck=rng.normal(0, SPOT_LUCK, len(logged))
    )
    rows = logged.iloc[logged.spot_id.repeat(each)].reset_index(drop=True)
    home = rng.integers(homes, size=len(rows))
    home |= rng.random(len(rows)) < np.asarray(rows.get("lean", 0))
    habit = rng.normal(0, HOME_SPREAD, homes + 1)[home]
    rows = rows.assign(home=home, older=home % 2 == 1).drop_duplicates(["spot_id", "home"])
    noise = rng.normal(0, AIRING_SPREAD, len(rows))
    viewing = rows.groupby(["ad_id", "home"]).cumcount() + 1
    return rows.assign(chance=0.5 + habit[rows.index] + rows.luck + noise, viewing=viewing)


def _rows_of_date(
    rng: np.random.Generator, rows: pd.DataFrame, curve: Curve | None
) -> derived.Rows:
    home = "h" + rows.home.astype(str)
    rows = rows.assign(
        household_id=home,
        session_id=home + "-" + rows.day.astype(str),
        airing_id=home + "-" + rows.spot_id.astype(str),
        start_s=rows.spot_id * 1.0,
        spot_id=rows.spot_id.astype(str),
        source="log",
        weight=1.0,
    ).reset_index(drop=True)
    seconds = rows.loc[rows.index.repeat(rows.duration_s)]
    seconds = seconds.assign(
        second=seconds.groupby(level=0).cumcount(), present_s=1.0, starter_s=1.0
    )
    draws = rng.random((len(rows), rows.duration_s.max() // LOOK_S + 2))
    phase = rng.integers(LOOK_S, size=len(rows))[seconds.index]
    chance = seconds.chance + (curve(seconds) if curve else 0)
    watched = 1.0 * (draws[seconds.index, (seconds.second + phase) // LOOK_S] < chance)
    seconds = seconds.assign(
        attentive_s=watched, starter_attentive_s=watched, starter_tuned_away_s=0
    )
    rows = rows.assign(attentive_s=watched.groupby(level=0).sum(), tuned_away_s=0.0)
    rows = rows.assign(
        **dict.fromkeys(
            ["recorded_s", "measured_s", "occupied_s", "present_s", "starter_s"], rows.duration_s
        ),
        **dict.fromkeys(["viewable", "at_start", "at_end", "household_stated"], True),
        **{f"logged_{name}": rows[name] for name in tables.LABELS if name in rows},
        starter_attentive_s=rows.attentive_s,
        attended=rows.attentive_s >= 2,
    )
    sessions = rows.drop_duplicates("session_id").assign(follows_channel=False, viewers=1)
    sessions = sessions.assign(start_time=FIRST_DAY + pd.to_timedelta(sessions.day, "D"))
    made = {"sessions": sessions, "airings": rows, "exposures": rows, "airing_seconds": seconds}
    return {
        name: with_schema(
            pa.Table.from_pandas(own.filter(tables.BY_DATE[name].names)), tables.BY_DATE[name]
        )
        for name, own in made.items()
    }


def store(folder: Path, rows: pd.DataFrame, curve: Curve | None = None, seed: int = 0) -> hpe.Store:
    """It has no recordings, so it can be reported on, and not aggregated."""
    rng = np.random.default_rng(seed)
    with opening.locked(Files(folder)) as writer:
        for day, own in rows.groupby("day"):
            date = f"{FIRST_DAY + pd.Timedelta(days=day):%Y-%m-%d}"
            writer.index.derived[date] = DerivedDate()
            derived.rewrite(writer, date, [], [_rows_of_date(rng, own, curve)])
        roll_up.update(writer, "people")
    return hpe.Store(folder)

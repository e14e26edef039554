"""The sums behind every figure, as SQL over a store's `airings`, `exposures` and `airing_seconds`.

`load` fills the table `airings`, with each airing's viewers summed beside it. A tally sums its
`selected` rows by ad and home. Tallies add up, so the store keeps them by month.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import pyarrow as pa

from hpe.jobs.metrics.database import Database
from hpe.schemas import paths, tables

_AIRINGS = """
    WITH viewers AS (
        SELECT
            airing_id,
            count(*) AS exposures,
            count_if(viewable) AS viewable,
            count_if(attended) AS attended,
            sum(attentive_s) FILTER (viewable) AS viewable_attentive_s,
            count_if(at_start) AS starters,
            count_if(at_start AND at_end IS NOT NULL) AS starters_to_end,
            count_if(at_start AND at_end) AS stayers,
            count_if(at_start AND tuned_away_s IS NOT NULL) AS could_tune_away,
            count_if(at_start AND tuned_away_s > 0) AS tuned_away,
            count_if(is_captured) AS captured,
            count_if(is_captured AND 2 * closing_attentive_s >= closing_measured_s)
                AS kept_watching,
            sum(present_s) FILTER (programme_present_s > 0) AS compared_present_s,
            sum(attentive_s) FILTER (programme_present_s > 0) AS compared_attentive_s,
            sum(COLUMNS('^(down|neighbour|hidden|closed|head_only|opening_.*|programme_.*)_s$'))
        FROM (
            -- Attentive for half of the first 3 s, in an ad whose last 3 s could be measured.
            SELECT *, opening_attentive_s > 0 AND 2 * opening_attentive_s >= opening_present_s
                AND closing_measured_s > 0 AS is_captured
            FROM exposures_of_date
        )
        GROUP BY airing_id
    )
    SELECT
        airing.* EXCLUDE (logged_name, logged_brand, logged_campaign),
        $date::VARCHAR AS date,
        coalesce(session.household_stated, false) AS household_stated,
        session.start_time AS session_start,
        session.follows_channel IS NOT false OR coalesce(tuned_away > 0, false) AS follows_channel,
        airing.reason IS NULL AS counted,
        counted AND cost IS NOT NULL AND coalesce(impressions > 0, false) AS priced,
        true AS in_period,
        true AS selected,
        true AS paid,
        false AS rival,
        coalesce(COLUMNS(viewers.* EXCLUDE (airing_id)), 0)::DOUBLE
    FROM airings_of_date AS airing
    LEFT JOIN sessions_of_date AS session USING (session_id)
    LEFT JOIN viewers USING (airing_id)
"""

HOME = "household_id, household_stated, weight > 0 AS has_weight"
_HOME_KEYS = "household_id", "household_stated", "has_weight"
WATCHING = "present_s", "attentive_s", "starter_s", "starter_attentive_s"
_OF_HOMES = {
    **{name: name for name in ("recorded_s", "measured_s", "occupied_s", *WATCHING)},
    **{name: name for name in ("exposures", "viewable", "attended", "viewable_attentive_s")},
    **{f"{kind}_s": f"{kind}_s" for kind in ("down", "neighbour", "hidden", "closed", "head_only")},
    **{name: name for name in ("starters", "starters_to_end", "stayers", "tuned_away")},
    **{name: name for name in ("captured", "kept_watching")},
    **{
        f"{when}_{what}_s": f"{when}_{what}_s"
        for when in ("opening", "programme", "compared")
        for what in ("present", "attentive")
    },
    "airings": "counted::INT",
    "viewings": "(counted AND present_s > 0)::INT",
    "attended_airings": "(attended > 0)::INT",
    "followed": "could_tune_away * follows_channel::INT",
    "priced_airings": "priced::INT",
    "priced_exposures": "exposures * priced::INT",
    "priced_attended": "attended * priced::INT",
    "priced_attentive_s": "attentive_s * priced::INT",
}
_OF_SECONDS = {name: f"second.{name}" for name in (*WATCHING, "starter_tuned_away_s")}
_OF_SECONDS["followed_s"] = "second.starter_s * follows_channel::INT"


def _sums(amounts: dict[str, str]) -> str:
    """Weights change from day to day, so each amount is also summed with them multiplied in."""
    return ", ".join(
        f"total({value})::DOUBLE AS {name}, total(weight * {value})::DOUBLE AS weighted_{name}"
        for name, value in amounts.items()
    )


class Tally(NamedTuple):
    keys: tuple[str, ...]
    """Every other column is a sum."""
    query: str


TALLIES = {
    "homes": Tally(
        ("ad_id", *_HOME_KEYS),
        f"""SELECT ad_id, {HOME}, {_sums(_OF_HOMES)} FROM airings
            WHERE selected AND session_id IS NOT NULL GROUP BY ALL""",
    ),
    "seconds": Tally(
        ("ad_id", "second", *_HOME_KEYS),
        "SELECT * EXCLUDE (rival, length_s) FROM every_second WHERE ad_id IS NOT NULL",
    ),
    # A spot's price buys the whole market, so it counts once, however many homes saw it.
    "prices": Tally(
        ("ad_id", "spot_id", "cost", "impressions"),
        "SELECT DISTINCT ad_id, spot_id, cost, impressions FROM airings WHERE selected AND priced",
    ),
    "labels": Tally(
        ("ad_id", "name", "brand", "campaign", "duration_s"),
        """SELECT ad_id, name, brand, campaign, duration_s, count_if(selected)::DOUBLE AS airings
           FROM airings WHERE selected OR (paid AND cost IS NOT NULL) GROUP BY ALL""",
    ),
}

# Airings that are not selected lose their ad here, and serve only to learn what length does.
_CELLS = f"""
    CREATE OR REPLACE VIEW cells AS
    SELECT *, hash(ad_id, rival, length_s, {", ".join(_HOME_KEYS)}) AS cell FROM (
        SELECT if(selected, ad_id, NULL) AS ad_id, rival, round_even(duration_s, 0) AS length_s,
            {HOME}, date, airing_id, weight, follows_channel
        FROM airings
    )
"""
_SECONDS_OF_DATE = """
    SELECT cell, weight, follows_channel, second.* EXCLUDE (airing_id)
    FROM seconds_of_date AS second JOIN (FROM cells WHERE date = $date) USING (airing_id)
"""
# A year has a hundred million seconds, and they are grouped much sooner by one number.
_EVERY_SECOND = f"""
    CREATE OR REPLACE TABLE every_second AS
    SELECT * EXCLUDE (cell)
    FROM (SELECT DISTINCT * EXCLUDE (date, airing_id, weight, follows_channel) FROM cells)
    JOIN (
        SELECT cell, second.second, {_sums(_OF_SECONDS)} FROM seconds_of_dates AS second
        GROUP BY ALL
    ) USING (cell)
"""
_SECONDS = pa.schema(
    f for f in tables.AIRING_SECONDS if f.name in ("airing_id", "second", *_OF_SECONDS)
)
VERSION = paths.digest(_AIRINGS, _CELLS, _SECONDS_OF_DATE, _EVERY_SECOND, TALLIES)
"""A store makes its tallies again if this changes."""

Reader = Callable[[str, str, pa.Schema], pa.Table]
"""Gives these columns of one table, for one date."""


def load(db: Database, dates: list[str], read: Reader) -> None:
    """Make the table `airings`. `read` may give that table more columns than it is asked for."""
    for number, date in enumerate(dates or [""]):
        names = "sessions", "airings", "exposures"
        db.name(**{f"{name}_of_date": read(name, date, tables.BY_DATE[name]) for name in names})
        start = "INSERT INTO airings" if number else "CREATE OR REPLACE TABLE airings AS"
        db.run(f"{start} {_AIRINGS}", date=date)


def add_seconds(db: Database, dates: list[str], read: Reader) -> None:
    """Call once the rows of `airings` are selected."""
    db.run(_CELLS)
    with db.beside() as other:

        def of_date(date: str) -> pa.Table:
            other.name(seconds_of_date=read("airing_seconds", date, _SECONDS))
            return other.rows(_SECONDS_OF_DATE, date=date).to_arrow_table()

        db.stream(_EVERY_SECOND, "seconds_of_dates", of_date("").schema, map(of_date, dates))


def add_up(db: Database, name: str, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    """Make the table `name` from several months' tallies of that name."""
    keys = TALLIES[name].keys
    columns = (
        column if column in keys else f"sum({column}) AS {column}" for column in schema.names
    )
    grouped = f"SELECT {', '.join(columns)} FROM parts GROUP BY {', '.join(keys)}"
    db.stream(f"CREATE OR REPLACE TABLE {name} AS {grouped}", "parts", schema, parts)

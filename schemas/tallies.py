"""The tallies: what a store keeps of each date, so that totals never need the date's own rows.

Totals have the same schemas. Every row has a `shard`, which follows from its ad, so that workers
can share out the ads. Rows that are about no ad are in shard 0.
"""

from dataclasses import dataclass

import pyarrow as pa

from hpe.schemas import tables
from hpe.schemas.columns import COUNT, FLAG, MOMENT, NUMBER, TEXT

SHARDS = 1024
DECIMALS = 6
"""Unweighted amounts are rounded to this after a sum, so that taking a date out is exact."""
MAX_EXPOSURES = 10
"""Wear-out follows a home's first so many airings of an ad."""
STORED_CUTS = ["slot", "daypart", "channel", "campaign"]
"""With the manifest's columns. A log's others, such as the programme, gain values without end."""
BY_SEGMENT = "manifest:"
"""In `cuts.by`, this comes before the name of a manifest's column."""


def weighted(amount: str) -> str:
    """Return the name of the column that holds an amount times its household's weight."""
    return f"weighted_{amount}"


@dataclass(frozen=True)
class Summed:
    """A tally whose dates are added together."""

    keys: dict[str, pa.DataType]
    amounts: list[str]

    @property
    def weighted_amounts(self) -> list[str]:
        """Weights may change every day, so they are multiplied in and not kept as a key."""
        return self.amounts if "has_weight" in self.keys else []

    @property
    def numbers(self) -> list[str]:
        """`rows` counts the rows that went into a sum. At zero, nothing is left of them."""
        return [*self.amounts, *map(weighted, self.weighted_amounts), "rows"]

    @property
    def schema(self) -> pa.Schema:
        return pa.schema({"shard": COUNT} | self.keys | dict.fromkeys(self.numbers, NUMBER))


HOME = {"household_id": TEXT, "household_stated": FLAG, "has_weight": FLAG}
AD_AND_HOME = {"ad_id": TEXT} | HOME
VIEWING = ["present_s", "attentive_s"]
WATCHING = [*VIEWING, "starter_s", "starter_attentive_s"]
VARIANT_VIEWING = [f"{variant}_{amount}" for variant in tables.VARIANTS for amount in WATCHING]
GAZE_COUNTS = ["with_gaze", "gazing_above", "gazing_below"]
"""Sessions that have a `gaze_offset_deg`, and those in which it is far from the screen."""
FUNNEL = ["logged", "recorded", "measurable", "present", "attended"]

SUMMED = {
    # A session whose clock could not be fitted has no correction, and a right clock has 0.
    "clocks": Summed({"correction_s": NUMBER, "drift_s_per_h": NUMBER}, ["sessions", "silent"]),
    "hearing": Summed(
        {"unheard_ad": TEXT},
        ["heard", "only_heard", "cut_short", "ambiguous", "not_heard", "still_counted"],
    ),
    "homes": Summed(
        AD_AND_HOME,
        [
            *("airings", "recorded_s", "measured_s", "occupied_s", *WATCHING, *VARIANT_VIEWING),
            *("exposures", "viewable", "attended", "viewable_attentive_s"),
            *("down_s", "neighbour_s", "hidden_s", "closed_s", "head_only_s"),
            *("starters", "starters_to_end", "stayers", "followed", "tuned_away"),
            *("opening_present_s", "opening_attentive_s", "captured", "kept_watching"),
            *("programme_present_s", "programme_attentive_s"),
            *("compared_present_s", "compared_attentive_s"),
            *("priced_exposures", "priced_attentive_s", "priced_attended"),
            *("present_airings", "attended_airings"),
        ],
    ),
    "seconds": Summed(AD_AND_HOME | {"second": COUNT}, [*WATCHING, "starter_tuned_away_s"]),
    "cuts": Summed(AD_AND_HOME | {"by": TEXT, "value": TEXT, "daypart": TEXT}, WATCHING),
    "funnel": Summed({"ad_id": TEXT, "reason": TEXT}, FUNNEL),
    "sessions": Summed(
        {"household_id": TEXT, "face_px": NUMBER},
        [
            "duration_s",
            "measured_s",
            "weight",
            "stated",
            "skipped_s",
            "dark_s",
            "lost_s",
            "unlogged_s",
            "viewers",
            "failed_recordings",
            *GAZE_COUNTS,
        ],
    ),
}

_RATE = {"households": COUNT, "effective_households": NUMBER, "no_interval": TEXT}
_RATE |= {field.name: field.type for field in (*tables.RATE, *tables.STARTER_ATTENTION)}
_DATED = {"shard": COUNT, "date": TEXT}

SEEN_SPOTS = ["count", "cost", "impressions"]
"""The airings, and the price of those that were measured. These go by the session's date."""
PAID_SPOTS = ["spots", "spend", "bought_cost", "bought_impressions"]
"""Of all the spots that have a cost. These go by the date of airing."""

# These cannot be added up, so a total holds the dates' rows side by side.
DATED = {
    "spots": pa.schema(
        _DATED
        | {"spot_id": TEXT}  # of one that has a cost, which `ads.each_spot_once` needs
        | dict.fromkeys(
            ["ad_id", "name", "brand", "campaign", "currency", "start_local_date"], TEXT
        )
        | dict.fromkeys(["duration_s", *SEEN_SPOTS, *PAID_SPOTS], NUMBER)
    ),
    # A row without an ad is for all the date's ads together.
    "day_rates": pa.schema(_DATED | {"ad_id": TEXT} | _RATE | dict.fromkeys(VIEWING, NUMBER)),
    "first_exposures": pa.schema(
        _DATED
        | AD_AND_HOME
        | {"session_start": MOMENT, "session_id": TEXT}
        | dict.fromkeys(["start_s", "weight", *VIEWING], NUMBER)
    ),
}

SCHEMAS = {name: tally.schema for name, tally in SUMMED.items()} | DATED

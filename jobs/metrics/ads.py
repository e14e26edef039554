"""Each ad's metrics. `tally` gives sums that can be added across dates; `metrics` divides them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.uncertainty import ratio

MIN_OTHERS_FOR_INDEX = 5
LABELS = ["name", "brand", "campaign"]
_HOME = ["ad_id", "household_id", "weight", "household_stated"]
_AD = ["ad_id", *LABELS, "duration_s"]


@dataclass(frozen=True)
class Tally:
    homes: pd.DataFrame
    """Unweighted sums for each ad, household and weight."""
    spots: pd.DataFrame
    """Counts for each ad, label and length."""

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            _summed(pd.concat([self.homes, other.homes]), _HOME),
            _summed(pd.concat([self.spots, other.spots]), _AD),
        )


def _summed(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    return rows.groupby(keys, as_index=False, dropna=False).sum()


def _exposure_sums(exposures: pd.DataFrame) -> pd.DataFrame:
    rows = exposures
    starter = rows.at_start.eq(True)
    # Captured and held both mean attentive for at least half of those three seconds.
    captured = (rows.opening_attentive_s > 0) & (
        2 * rows.opening_attentive_s >= rows.opening_present_s
    )
    captured &= rows.closing_measured_s > 0
    compared = rows.programme_present_s > 0
    plain = ["down_s", "neighbour_s", "hidden_s", "viewable", "attended", "opening_present_s"]
    plain += ["opening_attentive_s", "programme_present_s", "programme_attentive_s"]
    sums = rows[plain].assign(
        exposures=1,
        starters=starter & rows.at_end.notna(),
        stayers=starter & rows.at_end.eq(True),
        starter_measured_s=rows.measured_s * starter,
        starter_attentive_s=rows.attentive_s * starter,
        viewable_attentive_s=rows.attentive_s * rows.viewable,
        captured=captured,
        held=captured & (2 * rows.closing_attentive_s >= rows.closing_measured_s),
        compared_present_s=rows.present_s * compared,
        compared_attentive_s=rows.attentive_s * compared,
    )
    return sums.astype(float).groupby(rows.airing_id).sum()


def tally(airings: pd.DataFrame, exposures: pd.DataFrame) -> Tally:
    """`airings` needs `household_stated` beside its own columns."""
    priced = airings.cost.notna() & (airings.impressions > 0) & airings.reason.isna()
    rows = airings[airings.session_id.notna()]
    amounts = ["recorded_s", "measured_s", "occupied_s", "present_s", "attentive_s"]
    viewers = _exposure_sums(exposures).reindex(rows.airing_id, fill_value=0).set_axis(rows.index)
    homes = pd.concat([rows[_HOME + amounts], viewers], axis=1).assign(
        airings=rows.reason.isna(),
        priced_exposures=viewers.exposures * priced[rows.index],
        priced_attentive_s=rows.attentive_s * priced[rows.index],
    )
    # A spot's cost buys the whole market, however many of our homes saw it.
    once = priced & ~airings.spot_id.where(priced).duplicated()
    spots = airings[_AD].assign(
        count=1, cost=airings.cost.where(once, 0), impressions=airings.impressions.where(once, 0)
    )
    return Tally(_summed(homes, _HOME), _summed(spots, _AD))


def _commonest(spots: pd.DataFrame, column: str) -> pd.Series:
    counts = spots.groupby(["ad_id", column], as_index=False)[["count"]].sum()
    return counts.sort_values("count", kind="stable").groupby("ad_id")[column].last()


def attention_index(
    attentive_s: pd.Series, present_s: pd.Series, duration_s: pd.Series
) -> pd.Series:
    """100 times each ad's rate, over the pooled rate of the other ads of its length."""
    length = duration_s.round()

    def others(values: pd.Series) -> pd.Series:
        return values.groupby(length).transform("sum") - values

    index = 100 * ratio(
        ratio(attentive_s, present_s), ratio(others(attentive_s), others(present_s))
    )
    return index.where(others((present_s > 0).astype(int)) >= MIN_OTHERS_FOR_INDEX)


def metrics(sums: Tally) -> pd.DataFrame:
    """Return the `ad_metrics` table, the highest rate first."""
    homes, spots = sums.homes, sums.spots
    ads = pd.Index(spots.ad_id.unique(), name="ad_id")
    amounts = homes.drop(columns=_HOME).astype(float)
    plain = amounts.groupby(homes.ad_id).sum().reindex(ads, fill_value=0)
    total = amounts.mul(homes.weight, axis=0).groupby(homes.ad_id).sum().reindex(ads, fill_value=0)
    bought = spots.groupby("ad_id")[["cost", "impressions"]].sum()
    gap = uncertainty.paired(
        homes,
        ["ad_id"],
        ("compared_attentive_s", "compared_present_s"),
        ("programme_attentive_s", "programme_present_s"),
    )
    table = uncertainty.rates(homes, ["ad_id"]).reindex(ads)
    duration_s = _commonest(spots, "duration_s").reindex(ads)
    table = table.assign(
        **{label: _commonest(spots, label) for label in LABELS},
        duration_s=duration_s,
        no_interval=table.no_interval.mask(table.households.isna(), uncertainty.NOBODY),
        households=table.households.fillna(0).astype(int),
        effective_households=table.effective_households.fillna(0),
        airings=plain.airings.astype(int),
        present_s=plain.present_s.round(6),
        attentive_s=plain.attentive_s.round(6),
        unmeasured_s=(plain.recorded_s - plain.measured_s).round(6),
        presence_rate=ratio(total.occupied_s, total.measured_s),
        co_viewing=ratio(total.present_s, total.occupied_s),
        retention=ratio(total.stayers, total.starters),
        starter_attention=ratio(total.starter_attentive_s, total.starter_measured_s),
        viewable_rate=ratio(total.viewable, total.exposures),
        attended_rate=ratio(total.attended, total.exposures),
        attentive_s_per_viewable=ratio(total.viewable_attentive_s, total.viewable),
        attentive_s_per_1000=1000 * ratio(total.attentive_s, total.airings),
        cost_per_attentive_s=ratio(
            ratio(bought.cost, bought.impressions),
            ratio(total.priced_attentive_s, total.priced_exposures),
        ),
        attention_index=attention_index(total.attentive_s, total.present_s, duration_s),
        programme_gap=gap.difference,
        programme_gap_low=gap.difference_low,
        programme_gap_high=gap.difference_high,
        capture=ratio(total.opening_attentive_s, total.opening_present_s),
        hold=ratio(total.held, total.captured),
        **{
            f"{kind}_share": ratio(total[f"{kind}_s"], total.present_s)
            for kind in ("down", "neighbour", "hidden")
        },
    )
    numbers = table.select_dtypes(np.floating).columns
    table[numbers] = table[numbers].round(12)  # the order of a sum must not show
    return table.reset_index().sort_values(
        ["attention_rate", "ad_id"], ascending=[False, True], ignore_index=True
    )


def curves(airing_seconds: pd.DataFrame) -> pd.DataFrame:
    """Return the `ad_seconds` table. The rows need `household_stated`."""
    by = ["ad_id", "second"]
    seconds = airing_seconds.groupby(by)[["present_s", "attentive_s"]].sum().round(6)
    table = seconds.join(uncertainty.rates(airing_seconds, by))
    return table.assign(households=table.households.fillna(0).astype(int)).reset_index()

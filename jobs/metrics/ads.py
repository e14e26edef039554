"""Each ad's metrics, from tallies that have been summed over any dates."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.uncertainty import ratio
from hpe.schemas import tables, tallies
from hpe.schemas.arrow import as_frame, table_of

MIN_OTHERS_FOR_INDEX = 5
LABELS = ["name", "brand", "campaign"]


def _commonest(spots: pd.DataFrame, column: str) -> pd.Series:
    counts = spots.groupby(["ad_id", column], as_index=False)[["count"]].sum()
    return counts.sort_values("count", kind="stable").groupby("ad_id")[column].last()


def each_spot_once(spots: pd.DataFrame) -> pd.DataFrame:
    """Keep a spot's amounts on one row. Sessions of several dates may have been shown it."""
    once = {}
    for name in spots.select_dtypes("number").columns.difference(["shard", "duration_s", "count"]):
        ids = spots.spot_id.where(spots[name] > 0)
        once[name] = spots[name].mask(ids.notna() & ids.duplicated(), 0)
    return spots.assign(**once)


def spots_of_dates(spots: pd.DataFrame, dates: Collection[str]) -> pd.DataFrame:
    """Keep what the tally of that name has for these dates. A session may run past midnight."""
    is_seen, is_paid = spots.date.isin(dates), spots.start_local_date.fillna(spots.date).isin(dates)
    amounts = {name: spots[name] * is_seen for name in tallies.SEEN_SPOTS}
    amounts |= {name: spots[name] * is_paid for name in tallies.PAID_SPOTS}
    return spots.assign(**amounts)[is_seen | (is_paid & (spots.spots > 0))]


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


def unranked(homes: pd.DataFrame, spots: pd.DataFrame) -> pd.DataFrame:
    """Return the metrics that need no other ad's tallies. `ranked` adds the rest."""
    ads = pd.Index(spots.ad_id.unique(), name="ad_id")
    amounts = tallies.SUMMED["homes"].amounts
    sums = homes.groupby("ad_id")[tallies.SUMMED["homes"].numbers].sum().reindex(ads, fill_value=0)
    plain, total = (
        sums[amounts],
        sums[list(map(tallies.weighted, amounts))].set_axis(amounts, axis=1),
    )
    bought = each_spot_once(spots).groupby("ad_id")[["cost", "impressions"]].sum()
    gap = uncertainty.paired(
        homes,
        ["ad_id"],
        ("compared_attentive_s", "compared_present_s"),
        ("programme_attentive_s", "programme_present_s"),
    )
    table = uncertainty.both_rates(homes, ["ad_id"]).reindex(ads)
    leaving = uncertainty.rates(homes, ["ad_id"], uncertainty.TUNED_AWAY, "tune_away_rate")
    no_interval = table.no_interval.mask(table.households.isna(), uncertainty.NOBODY)
    return table.assign(
        **{field.name: leaving[field.name].reindex(ads) for field in tables.TUNE_AWAY},
        **{label: _commonest(spots, label) for label in LABELS},
        duration_s=_commonest(spots, "duration_s"),
        no_interval=no_interval.mask(plain.airings == 0, uncertainty.NOT_MEASURED),
        starter_households=table.starter_households.fillna(0).astype(int),
        households=table.households.fillna(0).astype(int),
        effective_households=table.effective_households.fillna(0),
        airings=plain.airings.astype(int),
        present_s=plain.present_s.round(6),
        attentive_s=plain.attentive_s.round(6),
        unmeasured_s=(plain.recorded_s - plain.measured_s).round(6),
        presence_rate=ratio(total.occupied_s, total.measured_s),
        co_viewing=ratio(total.present_s, total.occupied_s),
        retention=ratio(total.stayers, total.starters_to_end),
        attentive_s_per_starter=ratio(total.starter_attentive_s, total.starters),
        viewable_rate=ratio(total.viewable, total.exposures),
        attended_rate=ratio(total.attended, total.exposures),
        attentive_s_per_viewable=ratio(total.viewable_attentive_s, total.viewable),
        attentive_s_per_1000=1000 * ratio(total.attentive_s, total.airings),
        cost_per_attentive_s=ratio(
            ratio(bought.cost, bought.impressions),
            ratio(total.priced_attentive_s, total.priced_exposures),
        ),
        weighted_attentive_s=total.attentive_s,
        weighted_present_s=total.present_s,
        programme_gap=gap.difference,
        programme_gap_low=gap.difference_low,
        programme_gap_high=gap.difference_high,
        capture=ratio(total.opening_attentive_s, total.opening_present_s),
        hold=ratio(total.kept_watching, total.captured),
        **{
            f"{kind}_share": ratio(total[f"{kind}_s"], total.present_s)
            for kind in ("down", "neighbour", "hidden", "closed", "head_only")
        },
    ).reset_index()


def ranked(parts: list[pd.DataFrame], others: pd.DataFrame | None = None) -> pd.DataFrame:
    """Join the `unranked` metrics into the `ad_metrics` table, the most watched ad first.

    `others` has the length and the viewing of more ads, which count towards the index alone.
    """
    table = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    columns = ["weighted_attentive_s", "weighted_present_s", "duration_s"]
    every = table if others is None else pd.concat([table, others[columns]], ignore_index=True)
    table["attention_index"] = attention_index(*(every[column] for column in columns))[: len(table)]
    numbers = table.select_dtypes(np.floating).columns
    table[numbers] = table[numbers].round(12)  # the order of a sum must not show
    table = table.sort_values(
        ["starter_attention", "attention_rate", "ad_id"], ascending=[False, False, True]
    )
    return as_frame(table_of(table, tables.AD_METRICS))


def curves(seconds: pd.DataFrame) -> pd.DataFrame:
    """Return the `ad_seconds` table, from the tally of that name."""
    by = ["ad_id", "second"]
    # Grouping millions of rows is several times quicker by codes than by text.
    seconds = seconds.astype({"ad_id": "category", "household_id": "category"})
    weighted = [tallies.weighted(name) for name in ("starter_tuned_away_s", "starter_s")]
    sums = seconds.groupby(by, observed=True)[[*tallies.VIEWING, *weighted]].sum()
    # A second that every home had left has starters, and nobody present.
    watched = uncertainty.rates(seconds, by, uncertainty.WATCHED, "starter_attention")
    watched = watched.rename(columns={"households": "starter_households"}).filter(like="starter")
    table = sums[tallies.VIEWING].round(6).join(uncertainty.rates(seconds, by)).join(watched)
    table = table.assign(
        **{
            name: table[name].fillna(0).astype(int) for name in ("households", "starter_households")
        },
        tune_away_rate=ratio(sums[weighted[0]], sums[weighted[1]]).round(12),
    ).reset_index()
    return as_frame(table_of(table.astype({"ad_id": "str"}), tables.AD_SECONDS))

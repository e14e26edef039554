"""Each ad's metrics and its curve, from the tables `homes`, `seconds`, `prices` and `labels`."""

from typing import Any

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.uncertainty import TUNED_AWAY, WATCHED, ratio
from hpe.schemas import tables
from hpe.schemas.arrow import as_frame, table_of
from hpe.schemas.choices import Impressions

MIN_OTHERS_FOR_INDEX = 5
TURN_SPAN_S, MIN_TURN = 3, 0.1
"""The seconds before a moment are compared with as many after it, and must differ by this much."""

_METRICS = """
    SELECT
        ad_id,
        total(airings)::INT AS airings,
        round(total(present_s), 6) AS present_s,
        round(total(attentive_s), 6) AS attentive_s,
        round(total(recorded_s - measured_s), 6) AS unmeasured_s,
        total(weighted_present_s) AS weighted_present_s,
        total(weighted_attentive_s) AS weighted_attentive_s,
        share(weighted_occupied_s, weighted_measured_s) AS presence_rate,
        share(weighted_present_s, weighted_occupied_s) AS co_viewing,
        share(weighted_stayers, weighted_starters_to_end) AS retention,
        share(weighted_starter_attentive_s, weighted_starters) AS attentive_s_per_starter,
        share(weighted_viewable, weighted_exposures) AS viewable_rate,
        share(weighted_attended, weighted_exposures) AS attended_rate,
        share(weighted_viewable_attentive_s, weighted_viewable) AS attentive_s_per_viewable,
        1000 * share(weighted_attentive_s, weighted_airings) AS attentive_s_per_1000,
        any_value(cost_per_impression) / nullif(share(
            weighted_priced_attentive_s,
            if($impressions = 'people', weighted_priced_exposures, weighted_priced_airings)
        ), 0) AS cost_per_attentive_s,
        share(weighted_opening_attentive_s, weighted_opening_present_s) AS capture,
        share(weighted_kept_watching, weighted_captured) AS hold,
        share(weighted_down_s, weighted_present_s) AS down_share,
        share(weighted_neighbour_s, weighted_present_s) AS neighbour_share,
        share(weighted_hidden_s, weighted_present_s) AS hidden_share,
        share(weighted_closed_s, weighted_present_s) AS closed_share,
        share(weighted_head_only_s, weighted_present_s) AS head_only_share
    FROM (SELECT DISTINCT ad_id FROM labels)
    LEFT JOIN homes USING (ad_id)
    LEFT JOIN (
        SELECT ad_id, share(cost, impressions) AS cost_per_impression FROM prices GROUP BY ad_id
    ) USING (ad_id)
    GROUP BY ad_id
"""
_COMMONEST = """
    SELECT ad_id, arg_max(label, (airings, label)) AS label
    FROM (SELECT ad_id, {0} AS label, sum(airings) AS airings FROM labels GROUP BY ALL)
    WHERE label IS NOT NULL GROUP BY ad_id
"""
_CURVES = """
    SELECT
        ad_id, second,
        round(sum(present_s), 6) AS present_s,
        round(sum(attentive_s), 6) AS attentive_s,
        round(share(weighted_starter_tuned_away_s, weighted_followed_s), 12) AS tune_away_rate
    FROM seconds GROUP BY ALL ORDER BY ALL
"""
_AROUND_MOMENTS = f"""
    SELECT ad_id, moment, household_id, household_stated, has_weight,
        total(COLUMNS('starter_(attentive_)?s$') * (second >= moment)::INT),
        total(COLUMNS('(.*starter_(attentive_)?s)$') * (second < moment)::INT) AS "\\1_before"
    FROM seconds JOIN moments USING (ad_id)
    WHERE second - moment BETWEEN -{TURN_SPAN_S} AND {TURN_SPAN_S - 1} GROUP BY ALL
"""
_TURNS: dict[str, Any] = {"ad_id": "str", "second": int, "households": int}
_TURNS |= dict.fromkeys(
    ["before", "after", "difference", "difference_low", "difference_high"], float
)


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


def metrics(
    db: Database, impressions: Impressions, others: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the `ad_metrics` table, the most watched ad first.

    `others` has the length and the viewing of more ads, which count towards the index alone.
    """
    table = db.frame(_METRICS, impressions=impressions).set_index("ad_id")
    homes = db.rows("FROM homes")
    for column in "name", "brand", "campaign", "duration_s":
        table[column] = db.frame(_COMMONEST.format(column)).set_index("ad_id").label
    leaving = uncertainty.rates(homes, ["ad_id"], TUNED_AWAY, "tune_away_rate").filter(like="tune")
    in_ad, around = (
        (f"{when}_attentive_s", f"{when}_present_s") for when in ("compared", "programme")
    )
    gap = uncertainty.paired(homes, ["ad_id"], in_ad, around).filter(like="difference")
    gap.columns = gap.columns.str.replace("difference", "programme_gap")
    table = table.join(uncertainty.both_rates(homes, ["ad_id"])).join(leaving).join(gap)
    reason = table.no_interval.mask(table.households.isna(), uncertainty.NOBODY)
    table = table.assign(no_interval=reason.mask(table.airings == 0, uncertainty.NOT_MEASURED))
    counts = dict.fromkeys(["households", "starter_households", "effective_households"], 0)
    table = table.fillna(counts).reset_index()
    columns = ["weighted_attentive_s", "weighted_present_s", "duration_s"]
    every = table if others is None else pd.concat([table, others[columns]], ignore_index=True)
    table["attention_index"] = attention_index(*(every[column] for column in columns))[: len(table)]
    numbers = table.select_dtypes(np.floating).columns
    table[numbers] = table[numbers].round(12)  # the order of a sum must not show
    table = table.sort_values(
        ["starter_attention", "attention_rate", "ad_id"], ascending=[False, False, True]
    )
    return as_frame(table_of(table, tables.AD_METRICS))


def overall(db: Database) -> pd.DataFrame:
    """Return the share watched of all the ads together, in one row if there is any."""
    homes = db.rows("SELECT *, true AS together FROM homes")
    return uncertainty.rates(homes, ["together"], WATCHED, "starter_attention").reset_index(
        drop=True
    )


def curves(db: Database) -> pd.DataFrame:
    """Return the `ad_seconds` table. A second that every home had left has only starters."""
    by = ["ad_id", "second"]
    rates = uncertainty.both_rates(db.rows("FROM seconds"), by, "outer").reset_index()
    table = db.frame(_CURVES).merge(rates, "left", by)
    table = table.fillna({"households": 0, "starter_households": 0})
    return as_frame(table_of(table, tables.AD_SECONDS))


def _steps(curves: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's best-fitting step down and up, among the seconds that have an interval."""
    rate = curves.starter_attention.where(curves.starter_attention_low.notna())
    grouped = curves.assign(rate=rate).groupby("ad_id")

    def side(offsets: range) -> pd.DataFrame:
        """An ad's first and last seconds have fewer neighbours."""
        shifted = (
            grouped.rate.shift(-n).where(grouped.second.shift(-n) == curves.second + n)
            for n in offsets
        )
        return pd.concat(list(shifted), axis=1, ignore_index=True)

    before, after = side(range(-1, -TURN_SPAN_S - 1, -1)), side(range(TURN_SPAN_S))
    change = after.mean(axis=1) - before.mean(axis=1)
    fit = change.abs() / np.sqrt(1 / before.count(axis=1) + 1 / after.count(axis=1))
    rows = curves[["ad_id"]].assign(moment=curves.second, fit=fit.round(9), rises=change > 0)
    for name, beside in (
        ("before", before),
        ("after", after),
    ):  # the middle value, which is on the curve
        rows[name] = beside.median(axis=1).where(beside.count(axis=1) != 2, beside[1])
    rows = rows[before[0].notna() & after[0].notna() & (change.abs().round(9) >= MIN_TURN)]
    return rows.sort_values("fit", ascending=False, kind="stable").drop_duplicates(
        ["ad_id", "rises"]
    )


def turns(db: Database, curves: pd.DataFrame) -> pd.DataFrame:
    """Return the steps that are clear, allowing for every moment of every ad."""
    steps, by = _steps(curves), ["ad_id", "moment"]
    db.name(moments=steps[by])
    earlier = f"{WATCHED[0]}_before", f"{WATCHED[1]}_before"
    tried = curves.starter_attention_low.count()
    tested = uncertainty.paired(db.rows(_AROUND_MOMENTS), by, WATCHED, earlier, tried)
    found = steps.merge(tested[tested.clear].reset_index()).rename(columns={"moment": "second"})
    return found[list(_TURNS)].astype(_TURNS).sort_values(["ad_id", "second"], ignore_index=True)


def on_the_brand(curves: pd.DataFrame, shown: dict[str, list[tuple[float, float]]]) -> pd.DataFrame:
    """Return for how long each ad shows its brand, and a starter's attentive seconds on it."""
    spans = [(ad_id, *span) for ad_id, of_ad in shown.items() for span in of_ad]
    rows = pd.DataFrame(spans, columns=["ad_id", "from_s", "to_s"]).astype(
        {"ad_id": "str", "from_s": float, "to_s": float}
    )
    rows = rows.merge(curves[["ad_id", "second", "starter_attention"]])
    rows["brand_s"] = (
        rows.to_s.clip(upper=rows.second + 1) - rows.from_s.clip(lower=rows.second)
    ).clip(0)
    rows["brand_attentive_s"] = rows.brand_s * rows.starter_attention
    return (
        rows.groupby("ad_id", as_index=False)[["brand_s", "brand_attentive_s"]]
        .sum(min_count=1)
        .round(6)
    )

"""What a campaign delivered and what it cost: reach, frequency and the price of attention."""

import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.uncertainty import ratio
from hpe.schemas.tallies import weighted

FREQUENCIES = (1, 2, 3, 5, 10)
AMOUNTS = ["present_airings", "attended_airings", "priced_exposures", "priced_attended"]
"""Those of the tally `homes` that are needed here."""


def panel(sessions: pd.DataFrame) -> pd.DataFrame:
    """Return the homes that were measured, each with its mean weight, from that tally."""
    sums = sessions.groupby("household_id")[["measured_s", "weight", "stated", "rows"]].sum()
    homes = pd.DataFrame({"weight": sums.weight / sums.rows})
    return homes.assign(household_stated=sums.stated == sums.rows)[sums.measured_s > 0]


def frequencies(homes: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Return the share of the `panel` that attended to at least so many of the ads' airings."""
    counts = homes.groupby("household_id").attended_airings.sum()
    rows = measured.assign(count=counts.reindex(measured.index, fill_value=0), home=1.0)
    rows = rows.reset_index().merge(pd.Series(FREQUENCIES, name="at_least"), how="cross")
    rows["reached"] = (rows["count"] >= rows.at_least).astype(float)
    return uncertainty.rates(rows, ["at_least"], ("reached", "home"), "reach").reset_index()


def reach(homes: pd.DataFrame, measured: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's reach and frequency, after a row without an ad for all together."""
    amounts = {"present_airings": "", "attended_airings": "attentive_"}
    rows = pd.concat([homes.assign(ad_id=""), homes])  # no ad's id is empty
    counts = rows.groupby(["ad_id", "household_id"], as_index=False)[list(amounts)].sum()
    weight, table = counts.household_id.map(measured.weight).astype(float).fillna(0), {}
    for amount, prefix in amounts.items():
        reached = (weight * (counts[amount] > 0)).groupby(counts.ad_id).sum()
        table[f"{prefix}reach"] = reached / (measured.weight.sum() or float("nan"))
        airings = (weight * counts[amount]).groupby(counts.ad_id).sum()
        table[f"{prefix}frequency"] = ratio(airings, reached)
    found = pd.DataFrame(table).round(12).reset_index()
    return found.assign(ad_id=found.ad_id.mask(found.ad_id == ""))


def spend(spots: pd.DataFrame, homes: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's costs in each currency, after rows without an ad for all together."""
    sums = homes.groupby("ad_id")[[weighted("priced_attended"), weighted("priced_exposures")]].sum()
    attended = spots.ad_id.map(ratio(sums.iloc[:, 0], sums.iloc[:, 1])).astype(float)
    rows = spots.assign(
        attended=spots.bought_impressions * attended,
        measured_spend=spots.bought_cost.where(attended.notna()),
    )[spots.spots > 0]
    rows = pd.concat([rows.assign(ad_id=""), rows])
    amounts = ["spots", "spend", "bought_cost", "bought_impressions", "attended", "measured_spend"]
    total = rows.groupby(["ad_id", "currency"], dropna=False)[amounts].sum()
    found = pd.DataFrame(
        {
            "spots": total.spots.astype(int),
            "spend": total.spend,
            "impressions": total.bought_impressions.where(total.bought_impressions > 0),
            "cpm": 1000 * ratio(total.bought_cost, total.bought_impressions),
            "attentive_cpm": 1000 * ratio(total.measured_spend, total.attended),
        }
    )
    found = found.round(9).reset_index()
    return found.assign(ad_id=found.ad_id.mask(found.ad_id == ""))

"""What a campaign delivered and what it cost: reach, spend, and the price of attention."""

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.model import FACTORS, Fit, Levels, indicators
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS, ratio
from hpe.schemas.choices import Impressions

FREQUENCIES = [1, 2, 3, 5, 10]
BUYS = {"channel": "channel", "daypart": "daypart", "programme": "programme", "position": "slot"}
BUYS["length"] = "length"
"""What money can be moved between, and the column that says it."""
MOVED_SHARE, MIN_BUY_SHARE = 0.1, 0.02
"""Of the budget: the most that a move takes, and the least buy that can give or receive it."""
PRICE = "cost_per_1000_attentive_s"

MIN_REPORTING_SHARE = 0.75
"""A home that reported on fewer of an ad's dates than this, against the median, is left out."""

# `reporting` has a row for each home and date in the tabulation. No ad is all ads together.
_PANELS = f"""
    CREATE OR REPLACE TABLE panels AS
    WITH aired AS (
        SELECT ad_id, list(DISTINCT date ORDER BY date) AS dates FROM airings
        WHERE selected AND session_id IS NOT NULL GROUP BY ROLLUP (ad_id)
    ),
    panel AS (
        SELECT dates, household_id, avg(weight) AS weight,
            bool_and(household_stated) AS household_stated
        FROM (SELECT dates, unnest(dates) AS date FROM (SELECT DISTINCT dates FROM aired))
        JOIN reporting USING (date) GROUP BY dates, household_id
        QUALIFY count(*) >= {MIN_REPORTING_SHARE} * median(count(*)) OVER (PARTITION BY dates)
    ),
    seen AS (
        SELECT ad_id, household_id, sum(viewings) AS viewings, sum(attended_airings) AS attended
        FROM homes GROUP BY GROUPING SETS ((household_id), (ad_id, household_id))
    )
    SELECT aired.ad_id, panel.* EXCLUDE (dates), panel_weight, viewings, attended
    FROM aired JOIN panel USING (dates)
    JOIN (SELECT dates, sum(weight) AS panel_weight FROM panel GROUP BY dates) USING (dates)
    LEFT JOIN seen ON seen.ad_id IS NOT DISTINCT FROM aired.ad_id
        AND seen.household_id = panel.household_id
    WHERE aired.ad_id IS NULL OR viewings IS NOT NULL
"""
_REACH = """
    SELECT ad_id,
        total(weight * (viewings > 0)::INT) / any_value(panel_weight) AS reach,
        share(weight * viewings, weight * (viewings > 0)::INT) AS frequency,
        total(weight * (attended > 0)::INT) / any_value(panel_weight) AS attentive_reach,
        share(weight * attended, weight * (attended > 0)::INT) AS attentive_frequency
    FROM panels GROUP BY ad_id ORDER BY ad_id NULLS FIRST
"""
_FREQUENCIES = f"""
    SELECT household_id, household_stated, weight, at_least, 1.0 AS home,
        (coalesce(attended, 0) >= at_least)::DOUBLE AS reached
    FROM panels, (SELECT unnest({FREQUENCIES}) AS at_least) WHERE ad_id IS NULL
"""
# A spot's price buys the whole market, so it counts once, on the date on which it aired.
_SPOTS = """
    SELECT spot_id, min(coalesce(start_local_date, date)) AS date, min(ad_id) AS ad_id,
        min(COLUMNS('^(currency|channel|daypart|programme|duration_s|cost|impressions)$')),
        min(nullif(slot, 'unknown')) AS slot,
        format('{:.0f} s', round_even(min(duration_s), 0)) AS length
    FROM airings WHERE paid AND coalesce(cost, impressions) IS NOT NULL
    GROUP BY spot_id ORDER BY spot_id
"""
_ATTENDED = """
    SELECT ad_id, share(weighted_priced_attended, weighted_priced_{}) AS share
    FROM homes GROUP BY ad_id
"""


def reach(db: Database, sessions: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return each ad's reach after that of all together, and the share of homes by frequency."""
    days = sessions.groupby(["household_id", "date"], as_index=False)
    db.name(reporting=days.agg({"weight": "mean", "household_stated": "all"}))
    db.run(_PANELS)
    often = uncertainty.rates(db.rows(_FREQUENCIES), ["at_least"], ("reached", "home"), "reach")
    return {"reach": db.frame(_REACH).round(12), "frequency": often.reset_index()}


def spots(db: Database) -> pd.DataFrame:
    return db.frame(_SPOTS)


class Prices:
    """What the market's attention costs, if it attends as the panel does."""

    def __init__(self, fit: Fit, spots: pd.DataFrame, impressions: Impressions) -> None:
        self._fit, self._impressions, rows = fit, impressions, fit.model.rows
        # A set that is on counts whoever is in the room, be it nobody.
        time = (rows.duration_s * (rows.exposures if impressions == "people" else 1)).astype(float)
        per_second = (
            ratio(rows[amount], time).fillna(0).to_numpy()
            for amount in ("attentive_s", "starter_s")
        )
        attentive, starters = per_second
        self._measure = attentive, (rows.weight * time * rows.selected).to_numpy(float), starters
        is_bought = spots.cost.notna() & (spots.impressions > 0)
        self.spots = spots.assign(
            spots=spots.cost.notna(),
            spend=spots.cost,
            bought_cost=spots.cost.where(is_bought),
            bought_impressions=spots.impressions.where(is_bought),
            bought_s=(spots.impressions * spots.duration_s).where(is_bought),
        )

    def _levels(self, groups: pd.Series, without: set[str] | None = None) -> Levels:
        return self._fit.levels(groups.astype("str"), without or (), measure=self._measure)

    def _priced(self, of_spots: pd.Series, of_rows: pd.Series) -> pd.DataFrame:
        """Return each group's totals in each currency, with the cost of its attention."""
        paid = self.spots.assign(value=of_spots)[self.spots.spots]
        amounts = ["spots", "spend", "bought_cost", "bought_impressions", "bought_s"]
        total = paid.groupby(["value", "currency"], dropna=False)[amounts].sum().reset_index()
        # How far the seconds that money buys would differ in another draw of such spots.
        bought = paid[["bought_s", "bought_cost"]]
        parts = bought / bought.groupby([paid.value, paid.currency], dropna=False).transform("sum")
        squares = (parts.bought_s - parts.bought_cost) ** 2
        total["unsteadiness"] = (
            squares.groupby([paid.value, paid.currency], dropna=False).sum().to_numpy()
        )
        share = self._levels(of_rows).each().reindex(total.value).set_axis(total.index)
        for name, end in (PRICE, ""), (f"{PRICE}_low", "_high"), (f"{PRICE}_high", "_low"):
            total[name] = 1000 * ratio(
                total.bought_cost, total.bought_s * share[f"difference{end}"]
            )
        return total.assign(
            impressions=total.bought_impressions.where(total.bought_impressions > 0)
        )

    def spend(self, db: Database) -> pd.DataFrame:
        """Return each ad's costs in each currency, after rows without an ad for all together."""
        ad_ids = self._fit.model.rows.ad_id
        each = self._priced(self.spots.ad_id, ad_ids)
        unit = "exposures" if self._impressions == "people" else "airings"
        attended = each.value.map(db.frame(_ATTENDED.format(unit)).set_index("ad_id").share).astype(
            float
        )
        each = each.assign(
            attended=each.bought_impressions * attended,
            measured=each.bought_cost.where(attended.notna()),
        )
        sums = each.groupby("currency", dropna=False)[["attended", "measured"]].sum()
        whole = self._priced(*(pd.Series("", table.index) for table in (self.spots, ad_ids))).join(
            sums, "currency"
        )
        total = pd.concat([whole, each], ignore_index=True)
        found = total[["currency", "spots", "spend", "impressions"]].assign(
            cpm=1000 * ratio(total.bought_cost, total.bought_impressions),
            attentive_cpm=1000 * ratio(total.measured, total.attended),
        )
        found.insert(0, "ad_id", total.value.mask(total.value == "").astype("str"))
        return found.join(total.filter(like=PRICE)).round(9)

    def buys(self, values: dict[str, tuple[pd.Series, pd.Series]]) -> dict[str, pd.DataFrame]:
        """Return the price of each of `BUYS`, and the best move between each one's values.

        `values` has, for each, those of the spots and of the model's rows.
        """
        priced = {by: self._priced(*groups) for by, groups in values.items()}
        columns = ["by", "value", "currency", "spots", "spend", "impressions"]
        columns += [PRICE, f"{PRICE}_low", f"{PRICE}_high"]
        buys = pd.concat(priced, names=["by"]).reset_index("by")[columns].reset_index(drop=True)
        main = self.spots.groupby("currency", dropna=False).spend.sum().sort_values().index[-1:]
        options = {}
        for by, totals in priced.items():
            totals = totals[totals.currency.isin(main)]
            is_large = totals.bought_cost >= MIN_BUY_SHARE * totals.spend.sum()
            options[by] = (
                totals,
                totals[
                    is_large & totals[f"{PRICE}_low"].notna() & ~totals.value.str.startswith("(")
                ],
            )
        tried = sum(len(large) * (len(large) - 1) // 2 for _, large in options.values())
        moves = {
            by: self._best_move(by, values[by][1], *choice, tried) for by, choice in options.items()
        }
        best = pd.concat(moves, names=["by"]).reset_index("by")
        return {
            "buys": buys.round(9),
            "moves": best.sort_values("gain_low", ascending=False, ignore_index=True).round(9),
        }

    def _best_move(
        self, by: str, of_rows: pd.Series, every: pd.DataFrame, options: pd.DataFrame, tried: int
    ) -> pd.DataFrame:
        """The same ads go elsewhere, and take the homes and programmes that they find there.

        Another length is another ad, so there the slots are evened out instead.
        """
        levels = self._levels(
            of_rows, set(FACTORS) if by == "length" else {"unit", "viewing", "own_viewing"}
        )
        places = levels.names.get_indexer(pd.Index(options.value))
        source, target = np.nonzero(~np.eye(len(options), dtype=bool))
        spend = options.bought_cost.to_numpy()
        seconds = (options.bought_s / options.bought_cost).to_numpy()
        budget, earned = every.spend.sum(), (1000 * every.bought_cost / every[PRICE]).sum()
        # No buy is more than doubled, since its price would hardly hold.
        moved = np.minimum(MOVED_SHARE * budget, np.minimum(spend[source], spend[target]))
        sides = (
            indicators(places[side], len(levels.names), moved * seconds[side] / earned)
            for side in (target, source)
        )
        found = levels.contrast(
            next(sides) - next(sides),
            tried,
            np.bincount(places, options.unsteadiness, len(levels.names)),
        )
        found = found.rename(columns=lambda name: name.replace("difference", "gain"))
        names = {"from_value": options.value.array[source], "to_value": options.value.array[target]}
        amounts = {
            "currency": options.currency.array[source],
            "spend": moved,
            "share_of_budget": moved / (budget or 1),
        }
        table = pd.DataFrame(names | amounts).join(found.drop(columns="separable"))
        return table[table.gain > 0].dropna(subset="gain_low").nlargest(1, "gain_low")

    def mix(self, channels: pd.Series) -> pd.DataFrame:
        """Return the spots by date, channel, daypart and ad, for a marketing-mix model."""
        rows, (attentive, weight, _) = self._fit.model.rows, self._measure
        viewing = (
            rows[["ad_id", "daypart"]].astype("str").assign(top=attentive * weight, time=weight)
        )
        viewing["home"] = rows.household_id.where(weight > 0)

        def share(by: list[str], min_homes: int) -> pd.Series:
            sums = viewing.groupby(by).agg({"top": "sum", "time": "sum", "home": "nunique"})
            sums["share"] = ratio(sums.top, sums.time).where(sums.home >= min_homes)
            return self.spots[by].merge(sums.reset_index(), "left").share

        watched = share(["ad_id", "daypart"], MIN_HOUSEHOLDS).fillna(share(["ad_id"], 0))
        seconds = self.spots.impressions * self.spots.duration_s * watched
        table = self.spots.assign(channel=channels, spots=1, attentive_s=seconds)
        grouped = table.groupby(["date", "channel", "daypart", "ad_id", "currency"], dropna=False)
        return (
            grouped[["spots", "spend", "impressions", "attentive_s"]]
            .sum(min_count=1)
            .reset_index()
            .round(6)
        )

"""What the model says of the ads, of other advertisers and of each cut."""

import numpy as np
import pandas as pd

from hpe.jobs.metrics import uncertainty
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.model import FACTORS, PLACEMENT, Fit, Levels, Model, length_effects
from hpe.jobs.metrics.tallies import WATCHING
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS
from hpe.schemas.tables import VARIANTS

MAX_VIEWINGS = 10
"""A home's later viewings of an ad count as this one."""
MAX_FOR_ALL_PAIRS = 50
MAX_SHARE_OF_ONE = 0.8
"""Of a pool's viewing time. Above this, the pool's figures are nearly one advertiser's own."""
ALL_LENGTHS, CLOCK_VARIANTS = "all", ["early", "late"]
OF_ADS = (*FACTORS, "length")
"""What is evened out between two ads."""
AMOUNTS = ["household_id", "household_stated", "weight", *WATCHING]

# In the order of their ids, which is as good as random and the same however the store grew.
_MEASURED = """
    CREATE OR REPLACE TABLE measured_airings AS
    SELECT airings.*, CASE WHEN present_s > 0
        THEN coalesce(earlier.viewings, 0) + count_if(present_s > 0) OVER so_far
    END AS viewing_number
    FROM airings LEFT JOIN earlier USING (ad_id, household_id)
    WHERE counted AND in_period
    WINDOW so_far AS (
        PARTITION BY ad_id, household_id ORDER BY date, session_start, session_id, start_s
        ROWS UNBOUNDED PRECEDING
    )
    ORDER BY airing_id
"""
# An ad that was heard has its time from the recording itself, so no clock can be wrong about it.
_UNDER_A_VARIANT = f"""
    if('{{0}}' IN {CLOCK_VARIANTS} AND source IN ('sound', 'both'), NULL,
        {{0}}_starter_attentive_s / nullif({{0}}_starter_s, 0))::FLOAT AS {{0}}"""
_ROWS = f"""
    SELECT
        {", ".join(AMOUNTS)}, ad_id, selected, rival, channel, programme, daypart,
        nullif(slot, 'unknown') AS slot, round_even(duration_s, 0) AS length_s, duration_s,
        hash(ad_id, selected, rival) AS unit,
        -- Homes that were only heard to see an ad at one moment saw one spot.
        hash(if(source = 'sound' AND session_start IS NOT NULL,
            ad_id || round((epoch(session_start) + start_s) / 60), spot_id)) AS spot,
        viewing_number::INT AS exposure,
        if(exposure > 1, least(exposure, {MAX_VIEWINGS}), NULL) AS viewing,
        if(selected, viewing, NULL) AS own_viewing,
        weight * starter_s / duration_s AS share_weight,
        coalesce(starter_attentive_s / nullif(starter_s, 0), 0) AS watched,
        {", ".join(map(_UNDER_A_VARIANT.format, VARIANTS))},
        exposures::FLOAT AS exposures,
        if(follows_channel, tuned_away / nullif(could_tune_away, 0), NULL)::FLOAT AS tuned_away
    FROM measured_airings
"""
_BY_LENGTH = """
    SELECT length_s, household_id, second, sum(weighted_starter_attentive_s) AS watched,
        sum(weighted_starter_s) AS time
    FROM every_second GROUP BY ALL HAVING time > 0
"""


def fit(db: Database) -> Fit:
    """Fit the share watched to every advertiser's airings.

    The table `earlier` has each home's viewings of each ad before the period.
    """
    db.run(_MEASURED)
    rows = db.frame(_ROWS)
    model = Model(rows.astype(dict.fromkeys(["household_id", "ad_id", *PLACEMENT], "category")))
    return Fit(
        model, rows.watched.to_numpy(float), length_effects(db.frame(_BY_LENGTH), model.homes)
    )


def column(db: Database, expression: str) -> pd.Series:
    """Return something more of each of the model's rows."""
    return db.frame(f"SELECT {expression} AS value FROM measured_airings").value


def adjusted(levels: Levels) -> pd.DataFrame:
    """A group that cannot be told from its slots has no adjusted figure."""
    table = levels.each().filter(like="difference").clip(0, 1)
    return table.rename(columns=lambda name: name.replace("difference", "adjusted_attention"))


def _pairs(levels: Levels, order: np.ndarray, families: int = 1) -> pd.DataFrame:
    """Compare the groups at these places, allowing for all their pairs. `a` is the higher.

    Of many, only the first is set against each, and each against the next.
    """
    count = len(order)
    if count <= MAX_FOR_ALL_PAIRS:
        first, second = np.triu_indices(count, 1)
    else:
        first = np.append(np.zeros(count - 1, int), np.arange(1, count - 1))
        second = np.append(np.arange(1, count), np.arange(2, count))
    return _named(levels, order[first], order[second], families * count * (count - 1) // 2)


def _named(levels: Levels, a: np.ndarray, b: np.ndarray, comparisons: int) -> pd.DataFrame:
    saw = (levels.shares > 0).astype(np.int32)
    names = {side: levels.names[places].astype("str") for side, places in (("a", a), ("b", b))}
    shared = {"shared_households": (saw[a] * saw[b]).sum(axis=1).astype(int)}
    return pd.DataFrame(names | shared).join(levels.between(a, b, comparisons))


def _as_ranges(ranks: np.ndarray) -> str | None:
    """Write 2, 4, 5 and 6 as "2, 4 to 6"."""
    runs = np.split(ranks, np.flatnonzero(np.diff(ranks) > 1) + 1)
    words = (f"{r[0]} to {r[-1]}" if len(r) > 2 else ", ".join(map(str, r)) for r in runs)
    return ", ".join(words) or None


class Ranking:
    def __init__(self, fit: Fit, ads: pd.DataFrame, named: tuple[str, str] | None) -> None:
        """`ads` are the selection's `ad_metrics`, and `named` two that the user would compare."""
        self._fit, rows = fit, fit.model.rows
        self._ad_ids = rows.ad_id.where(rows.selected)
        self._levels = levels = fit.levels(self._ad_ids, OF_ADS)
        table = ads.merge(adjusted(levels).assign(ad_id=levels.names.astype("str")), "left")
        tiers = table[["adjusted_attention_low", "starter_attention_low"]].isna()
        order = tiers.assign(value=-table.adjusted_attention.where(~tiers.adjusted_attention_low))
        self.ads = table.loc[
            order.sort_values(order.columns.tolist(), kind="stable").index
        ].reset_index(drop=True)
        """Those that can be ranked come first."""
        places = levels.names.astype("str").get_indexer(pd.Index(self.ads.ad_id))
        self._order = places[np.append(levels.known, False)[places]]
        pairs = _pairs(levels, self._order).assign(named=False)
        chosen = self._order[levels.names[self._order].isin(named or ())]
        if len(chosen) == 2:  # it was not picked from the data, so it is tested alone
            alone = _named(levels, chosen[:1], chosen[1:], 1).assign(named=True)
            pairs = pd.concat([pairs[(pairs.a != alone.a[0]) | (pairs.b != alone.b[0])], alone])
        raw = ads.set_index("ad_id").starter_attention
        pairs["raw_difference"] = (raw[pairs.a].to_numpy() - raw[pairs.b].to_numpy()).round(12)
        self.comparisons, self.robustness = self._under_variants(pairs.reset_index(drop=True))

    def _under_variants(self, pairs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Fit each of `VARIANTS` in turn, and see what becomes of the clear differences."""
        model, margin = self._fit.model, pairs.difference - pairs.difference_low
        units = pd.Series(model.codes["unit"]).groupby(self._ad_ids.astype("str")).first()
        stays, reverses = pd.DataFrame(index=pairs.index), pd.DataFrame(index=pairs.index)
        for name in (
            variant
            for variant in VARIANTS
            if pairs.clear.any() and model.rows[variant].notna().any()
        ):
            change = (model.rows[name] - model.rows.watched).fillna(0).to_numpy(float)
            moved = pd.Series(model.solve(change)[1][units], units.index)
            difference = (pairs.difference + pairs.a.map(moved) - pairs.b.map(moved)).round(6)
            stays[name] = pairs.clear & (difference > margin)
            reverses[name] = pairs.clear & (difference <= 0)
        clock = [name for name in CLOCK_VARIANTS if name in stays]
        summary = {
            "variant": stays.columns.astype("str"),
            "differences": pairs.clear.sum(),
            "stay_clear": stays.sum().to_numpy(int),
            "reversed": reverses.sum().to_numpy(int),
        }
        needs, turned = pairs.clear & ~stays[clock].all(axis=1), reverses[clock].any(axis=1)
        return pairs.assign(needs_right_clock=needs, reversed_by_clock=turned), pd.DataFrame(
            summary
        )

    def standings(self) -> pd.DataFrame:
        """Number the ranked ads, and say which each is clearly ahead of and behind."""
        ranked = pd.Index(self.ads.dropna(subset="adjusted_attention_low").ad_id)
        table = pd.DataFrame({"number": range(1, len(ranked) + 1)}, ranked)
        clear = self.comparisons[
            self.comparisons.clear
            & self.comparisons.a.isin(ranked)
            & self.comparisons.b.isin(ranked)
        ]
        if len(self._order) > MAX_FOR_ALL_PAIRS:
            table = table.assign(**self._by_their_own_intervals(ranked, clear))
        else:
            for name, side, other in ("ahead_of", "a", "b"), ("behind", "b", "a"):
                each = [
                    np.sort(table.number[clear[other][clear[side] == ad]].to_numpy())
                    for ad in ranked
                ]
                table[name] = pd.array(list(map(_as_ranges, each)), "str")
                table[f"{name}_count"] = list(map(len, each))
        return table.assign(zapped=ranked.isin(self._zapped())).rename_axis("ad_id").reset_index()

    def _by_their_own_intervals(
        self, ranked: pd.Index, clear: pd.DataFrame
    ) -> dict[str, pd.Series]:
        """Without all the pairs, two ads differ if their intervals, widened alike, are apart."""
        count, tried = len(ranked), len(self._order) * (len(self._order) - 1) // 2
        ends = self._levels.each(tried).set_axis(self._levels.names.astype("str")).loc[ranked]
        low, high = ends.difference_low.to_numpy(), ends.difference_high.to_numpy()
        below = np.searchsorted(np.maximum.accumulate(high[::-1]), low)
        above = np.searchsorted(-np.minimum.accumulate(low), -high)
        if count:
            below[0] = np.cumprod(ranked.isin(clear.b[clear.a == ranked[0]])[::-1]).sum()
        numbers = np.arange(1, count + 1)

        def span(first: int, last: int) -> str | None:
            return (
                f"{first} to {last}" if last - first > 1 else _as_ranges(numbers[first - 1 : last])
            )

        return {
            "ahead_of": pd.Series([span(count - n + 1, count) for n in below], ranked, "str"),
            "ahead_of_count": pd.Series(below, ranked),
            "behind": pd.Series([span(1, n) for n in above], ranked, "str"),
            "behind_count": pd.Series(above, ranked),
        }

    def _zapped(self) -> list[str]:
        """Return the ads that clearly more viewers leave than leave the others, on average."""
        rows = self._fit.model.rows
        if not (rows.tuned_away[rows.selected] > 0).any():
            return []
        followed = rows[rows.tuned_away.notna()].reset_index(drop=True)
        leaving = Fit(Model(followed), followed.tuned_away.to_numpy(float))
        levels = leaving.levels(followed.ad_id.where(followed.selected), FACTORS)
        found = levels.each(len(levels.names))
        is_zapped = found.difference_low > found.difference[levels.known].median()
        return found.index[is_zapped].tolist()


def is_anonymous(brands: pd.Series, time: pd.Series) -> bool:
    """Ads without a brand may all be one advertiser's."""
    each = time.groupby(brands, dropna=False).sum()
    return bool(0 < each.max() <= MAX_SHARE_OF_ONE * each.sum()) if len(each) else False


class Rivals:
    """Other advertisers' ads, pooled so that no one advertiser's figure can be read off."""

    def __init__(self, db: Database, fit: Fit, brands: pd.Series) -> None:
        """`brands` has the brand of each of the model's rows."""
        self._db, self._fit, rows = db, fit, fit.model.rows
        time, self._pools = rows.weight * rows.present_s, {}
        if is_anonymous(brands[rows.rival], time[rows.rival]):
            self._pools[ALL_LENGTHS] = rows.rival | rows.selected
        rest = rows.rival
        for length_s in np.unique(rows.length_s[rows.selected]):
            is_pooled = rows.rival & (rows.length_s == length_s)
            # What is left of the whole pool could be found by subtraction.
            left = rest & ~is_pooled & (time > 0) & (ALL_LENGTHS in self._pools)
            if is_anonymous(brands[is_pooled], time[is_pooled]) and (
                not left.any() or is_anonymous(brands[left], time[left])
            ):
                self._pools[f"{length_s:.0f} s"] = (rows.rival | rows.selected) & (
                    rows.length_s == length_s
                )
                rest = left | (rest & ~is_pooled)
        self.lengths_s = [
            float(name.removesuffix(" s")) for name in self._pools if name != ALL_LENGTHS
        ]

    def for_the_index(self) -> pd.DataFrame:
        """Return the viewing of each other ad, without its id, at the lengths that are shown."""
        rows = self._fit.model.rows
        rows = rows[rows.rival & rows.length_s.isin(self.lengths_s)]
        amounts = (
            rows[["attentive_s", "present_s"]].mul(rows.weight, axis=0).add_prefix("weighted_")
        )
        return amounts.groupby([rows.length_s.rename("duration_s"), rows.ad_id]).sum().reset_index()

    def benchmark(self) -> pd.DataFrame:
        """Set the selected ads against the others in the same slots, in all and by length."""
        rows, found = self._fit.model.rows, []
        sides = pd.Series(np.where(rows.selected, "own", "other"), dtype="str")
        for length, pool in self._pools.items():
            # How the selected ads wear out is their own doing, so it stays in their figure.
            levels = self._fit.levels(sides.where(pool), set(OF_ADS) - {"own_viewing"})
            if len(levels.names) == 2 and levels.known.all():
                raw = uncertainty.both_rates(
                    self._db.of(rows[AMOUNTS].assign(side=sides)[pool]), ["side"]
                )
                pair = levels.between(np.array([1]), np.array([0]), len(self._pools)).iloc[0]
                others, ours = (
                    levels.value.clip(0, 1).round(12) if pair.separable else (np.nan, np.nan)
                )
                selected = {
                    "own_starter_attention": raw.starter_attention["own"],
                    "own_adjusted_attention": ours,
                }
                found.append(
                    raw.loc["other"].to_dict()
                    | pair.to_dict()
                    | selected
                    | {"length": length, "adjusted_attention": others}
                )
        return pd.DataFrame(found, columns=list(_BENCHMARK)).astype(_BENCHMARK)


_BENCHMARK: dict[str, type | str] = {"length": "str", "households": int}
_BENCHMARK |= dict.fromkeys(
    [
        "own_starter_attention",
        "starter_attention",
        "starter_attention_low",
        "starter_attention_high",
        "attention_rate",
    ],
    float,
)
_BENCHMARK |= dict.fromkeys(
    [
        "own_adjusted_attention",
        "adjusted_attention",
        "difference",
        "difference_low",
        "difference_high",
    ],
    float,
)
_BENCHMARK |= {"clear": bool, "separable": bool}


def usual_curves(db: Database, lengths_s: list[float] | None) -> pd.DataFrame:
    """Return the curve of rivals' ads of these lengths, or with None, of the selected ads."""
    query = f"""
        SELECT length_s AS duration_s, second,
            round(share(weighted_starter_attentive_s, weighted_starter_s), 12) AS starter_attention
        FROM every_second
        WHERE CASE WHEN $of_rivals THEN rival AND list_contains($lengths_s::DOUBLE[], length_s)
            ELSE ad_id IS NOT NULL END
        GROUP BY ALL
        HAVING count(DISTINCT household_id) FILTER (starter_s > 0) >= {MIN_HOUSEHOLDS}
            AND ($of_rivals OR count(DISTINCT ad_id) >= 3)
        ORDER BY ALL
    """
    return db.frame(query, of_rivals=lengths_s is not None, lengths_s=lengths_s or [])


def _has_one_value(values: pd.Series, within: pd.Series) -> bool:
    """Whether nearly every group has one value, as a programme has one channel."""
    counts = values.groupby(within, observed=True).nunique()
    return bool((counts[counts > 0] == 1).mean() > 0.9)


def of_cut(fit: Fit, name: str, values: pd.Series, describes: str = "") -> Levels:
    """Even out all but what the cut is made of: the factor that it `describes`, or its own.

    A channel, a daypart or a genre comes with its programmes, if those run nowhere else.
    """
    rows, kept = fit.model.rows, {describes or {"position": "slot"}.get(name, name)}
    parts = [] if describes or name in ("programme", "slot", "position") else ["programme"]
    parts += [] if describes or name in (*PLACEMENT, "position") else ["channel", "daypart"]
    kept |= {part for part in parts if _has_one_value(values, rows[part])}
    return fit.levels(values, {"unit", *OF_ADS} - kept)


def cut_comparisons(levels: Levels, tested: np.ndarray, families: int) -> pd.DataFrame:
    order = np.argsort(-levels.value.round(9), kind="stable")
    return _pairs(levels, order[(levels.known & tested)[order]], families)


def sensitivity(db: Database) -> pd.DataFrame:
    """Return each ad's attention rate and share watched, and both under each of `VARIANTS`."""
    shares = (
        f"share(weight * {of}{top}, weight * {of}{bottom}) AS {name}"
        for plain, prefix, (top, bottom) in (
            ("attention_rate", "", uncertainty.ATTENTION),
            ("starter_attention", "starter_", uncertainty.WATCHED),
        )
        for name, of in {
            plain: "",
            **{prefix + variant: f"{variant}_" for variant in VARIANTS},
        }.items()
    )
    query = f"SELECT ad_id, {', '.join(shares)} FROM airings WHERE selected GROUP BY ad_id"
    return db.frame(f"{query} HAVING attention_rate IS NOT NULL ORDER BY ad_id").round(12)

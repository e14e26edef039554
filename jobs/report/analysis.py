"""Work out every figure of a report, from the tallies of one selection."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from hpe.jobs.locations import Location
from hpe.jobs.metrics import (
    ads,
    benchmark,
    breakdowns,
    coverage,
    cuts,
    delivery,
    listening,
    ranking,
    turns,
)
from hpe.jobs.metrics.uncertainty import TUNED_AWAY, WATCHED, summed
from hpe.jobs.report.figures import About, Analysis
from hpe.jobs.report.selected_tallies import SelectedTallies, sessions_tally
from hpe.jobs.report.selection import Day, Names, Selection, Where, folded, resolve
from hpe.jobs.report.stored_tallies import StoredTallies
from hpe.jobs.store import failed_sessions
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import State
from hpe.schemas import paths, tallies
from hpe.schemas.errors import InputError, LostFileError, StoreError
from hpe.schemas.slots import SLOTS
from hpe.schemas.tables import VARIANTS
from hpe.schemas.tallies import AD_AND_HOME, HOME, VIEWING, WATCHING

WEEKS_FROM_DAYS = 22
"""A selection with this many dates is also divided by week."""
_FIRST_CUTS = ["brand", "campaign", "daypart", "channel", "programme", "length", "slot"]
_OF_EACH_HOME = [*WATCHING, *TUNED_AWAY, *delivery.AMOUNTS]
_OF_EACH_HOME += [f"{variant}_{amount}" for variant in VARIANTS for amount in WATCHED]
_LATER_EXPOSURES = tallies.MAX_EXPOSURES - 1


def analyse(
    store: Location | Store,
    *,
    since: Day = None,
    until: Day = None,
    brand: Names = None,
    where: Where = None,
    by: Names = None,
    compare: Sequence[str] | None = None,
) -> Analysis:
    """Return the figures of the airings that meet every condition.

    Both dates are session dates, and both are included. `where` maps columns of the ad log or the
    manifest to a value or a list of them. `by` adds cuts, and `compare` names two ads.
    """
    store = store if isinstance(store, Store) else Store(store)
    store.require_aggregated()
    state = State(store.files)
    selection = resolve(state, since, until, brand, where, by, compare)
    try:
        found = _analysis(store, state, selection)
    except LostFileError as error:
        require_unchanged(store, _version(state))  # a run may have replaced the file
        raise LostFileError(f"{error} `hpe aggregate --verify` makes it again.") from error
    require_unchanged(store, found.about.version)
    return found


def _version(state: State) -> str | None:
    return state.index.totals.version if state.index.totals else None


def require_unchanged(store: Store, version: str | None) -> None:
    """Readers take no lock, so what they have read may be partly from before a run."""
    store.require_aggregated()
    if _version(State(store.files)) != version:
        raise StoreError(f"A run has changed {store.files.name} meanwhile. Ask again.")


@dataclass(frozen=True)
class _Inputs:
    source: StoredTallies | SelectedTallies
    selection: Selection
    columns: list[str]
    """The cuts to make."""
    ad_count: int
    whole_store: dict[str, pd.DataFrame]
    """Its stored tables, if the selection is all of it."""
    household_ids: set[str]


def _inputs(store: Store, state: State, selection: Selection) -> _Inputs:
    columns = [*selection.by, *_FIRST_CUTS, *selection.segments]
    needs_rows = selection.where or set(selection.by) - {*tallies.STORED_CUTS, *selection.segments}
    source: StoredTallies | SelectedTallies
    if state.index.totals and not needs_rows:
        source = StoredTallies(store.files, state.index.totals, selection.dates)
    else:
        columns += ["week"] if len(selection.dates) >= WEEKS_FROM_DAYS else []
        brands = store.table("ad_metrics", ["ad_id", "brand"]).set_index("ad_id").brand
        source = SelectedTallies(state, selection, columns, brands)
    whole = {n: store.table(n) for n in ("ad_metrics", "ad_seconds") if source.is_whole_store}
    count = sum(source.tally("funnel", shards).ad_id.nunique() for shards in source.parts)
    household_ids = set(sessions_tally(state).household_id)
    return _Inputs(source, selection, list(dict.fromkeys(columns)), count, whole, household_ids)


def _analysis(store: Store, state: State, selection: Selection) -> Analysis:
    inputs = _inputs(store, state, selection)
    source = inputs.source
    parts = [_of_part(inputs, shards) for shards in source.parts]
    joined = {name: _joined([part[name] for part in parts]) for name in parts[0]}
    homes, funnel = joined["homes"], joined["funnel"]
    others = source.others() if isinstance(source, SelectedTallies) else None
    metrics = inputs.whole_store.get("ad_metrics")
    if metrics is None:
        pooled = None if others is None else benchmark.for_the_index(others)
        metrics = ads.ranked([joined["metrics"]], pooled)
    metrics = metrics.sort_values(
        "starter_attention_low", key=pd.Series.isna, kind="stable", ignore_index=True
    )
    named = _named_pair(selection, metrics)
    pairs, robustness = ranking.comparisons(homes, joined["dayparts"], named)
    sessions = source.tally("sessions", source.parts[0])
    panel = delivery.panel(sessions)
    failed = [s for s in failed_sessions.load(store.files) if s.date in selection.dates]
    failed_dates = pd.Series([session.date for session in failed], dtype="str", name="date")
    listed = coverage.homes(sessions, [session.household_id for session in failed])
    overall, by_ad, cut_pairs = _breakdowns(inputs, joined)
    lengths = cuts.lengths(metrics.set_index("ad_id").duration_s)
    own = homes.assign(length=homes.ad_id.map(lengths))
    later = joined["home_exposures"]
    about = About(
        version=_version(state),
        conditions=source.conditions() if isinstance(source, SelectedTallies) else {},
        named_cuts=[selection.titles[column] for column in selection.by],
        named_pair=named,
        homes=len(listed),
        hours=float(listed.hours.sum()),
        unlogged_hours=float(listed.unlogged_hours.sum()),
        counts_zaps=state.index.totals is not None or homes.empty,
        note=store.files.read_json(paths.NOTE),
        settings=store.settings.model_dump(include={"attention", "ads"}),
        recipes=state.catalogue.recipes(selection.dates),
    )
    return Analysis(
        dates=selection.dates,
        about=about,
        ads=metrics,
        ad_seconds=_in_order(joined["curves"], "second"),
        standings=ranking.standings(metrics, pairs, homes),
        comparisons=pairs,
        turns=_in_order(joined["turns"], "second"),
        benchmark=benchmark.none() if others is None else benchmark.table(own, others),
        reach=delivery.reach(homes, panel),
        frequency=delivery.frequencies(homes, panel),
        spend=delivery.spend(ads.each_spot_once(joined["spots"]), homes),
        slots=_slots(overall),
        ad_slots=_in_order(_slots(by_ad), "slot"),
        wear_out=breakdowns.wear_out(later, comparisons=later.exposure.nunique()),
        ad_wear_out=_in_order(joined["ad_wear_out"], "exposure"),
        breakdowns=overall[overall.by != "slot"].reset_index(drop=True),
        ad_breakdowns=by_ad[by_ad.by != "slot"].reset_index(drop=True),
        cut_comparisons=cut_pairs,
        sensitivity=_in_order(joined["sensitivity"]),
        robustness=robustness,
        funnel=coverage.funnel(funnel),
        not_counted=coverage.not_counted(funnel),
        unrated=coverage.why_unrated(funnel),
        homes=coverage.problem_counts(listed),
        failed_sessions=failed_dates.value_counts().sort_index().reset_index(name="sessions"),
        **listening.figures(*(source.tally(n, source.parts[0]) for n in ("clocks", "hearing"))),
    )


def _joined(parts: list[pd.DataFrame]) -> pd.DataFrame:
    """An empty part is left out, since its columns have no types to go by."""
    return pd.concat([part for part in parts if len(part)] or parts[:1], ignore_index=True)


def _in_order(rows: pd.DataFrame, *within_ad: str) -> pd.DataFrame:
    return rows.sort_values(["ad_id", *within_ad], ignore_index=True)


def _slots(cut: pd.DataFrame) -> pd.DataFrame:
    rows = cut[cut.by == "slot"].drop(columns="by").rename(columns={"value": "slot"})
    rows = rows.assign(slot=pd.Categorical(rows.slot, SLOTS))
    return rows.sort_values("slot", kind="stable", ignore_index=True)


def _named_pair(selection: Selection, metrics: pd.DataFrame) -> ranking.Pair:
    def one(text: str) -> str:
        found = metrics.ad_id[metrics.ad_id == text]
        for labels in metrics.ad_id, metrics.name.fillna(""):
            found = found if len(found) else metrics.ad_id[labels.map(folded) == folded(text)]
        if len(found) > 1:
            raise InputError(f"Several ads go by {text!r}. Give one's id: {', '.join(found)}.")
        if found.empty:
            raise InputError(f"The selection has no ad with the id or name {text!r} to compare.")
        return str(found.iloc[0])

    if selection.compare is None:
        return None
    first, second = map(one, selection.compare)
    if first == second:
        raise InputError(f"The ad {first!r} cannot be compared with itself.")
    return first, second


def _of_part(inputs: _Inputs, shards: range) -> dict[str, pd.DataFrame]:
    """Return these ads' own figures, and the sums by home that the figures of all ads need."""
    source = inputs.source
    homes, spots = source.tally("homes", shards), source.tally("spots", shards)
    if inputs.whole_store:
        metrics, curves = (
            rows[rows.ad_id.isin(spots.ad_id)] for rows in inputs.whole_store.values()
        )
        seconds = None
    else:
        seconds = source.tally("seconds", shards)
        metrics, curves = ads.unranked(homes, spots), ads.curves(seconds)
    moments, clear_turns = turns.candidates(curves), turns.none()
    if len(moments):
        seconds = source.tally("seconds", shards) if seconds is None else seconds
        clear_turns = turns.tested(moments, seconds, inputs.ad_count)
    # A home's first exposure may lie outside the selection.
    later = breakdowns.later_exposures(source.tally("first_exposures", shards))
    later = later[later.date.isin(inputs.selection.dates) & later.get("selected", True)]
    with_first = [*VIEWING, *(f"first_{amount}" for amount in VIEWING)]
    divided = _divided(inputs.columns, source.tally("cuts", shards), homes, metrics)
    keys = ["by", "value", "ad_id"]
    is_safe = cuts.is_shared(divided, keys) & ~cuts.names_a_home(
        divided.value, inputs.household_ids
    )
    return {
        "homes": summed(homes, list(AD_AND_HOME), _OF_EACH_HOME),
        "spots": spots,
        "funnel": source.tally("funnel", shards),
        "metrics": metrics,
        "curves": curves,
        "turns": clear_turns,
        "home_cuts": cuts.by_home(divided),
        "ad_cuts": breakdowns.by(divided[divided.by.isin(cuts.PUBLIC) | is_safe], *keys),
        "dayparts": divided[divided.by == "daypart"].drop(columns=["by", "daypart"]),
        "home_exposures": summed(later, [*HOME, "exposure"], with_first),
        "ad_wear_out": breakdowns.wear_out(
            later, "ad_id", comparisons=inputs.ad_count * _LATER_EXPOSURES
        ),
        "sensitivity": breakdowns.sensitivity(homes).reset_index(),
        "day_rates": source.tally("day_rates", shards),
    }


def _divided(
    columns: list[str], tally: pd.DataFrame, homes: pd.DataFrame, metrics: pd.DataFrame
) -> pd.DataFrame:
    """Return the viewing by ad, home, cut and value."""
    viewing, labels = summed(homes, list(AD_AND_HOME), WATCHING), metrics.set_index("ad_id")
    of_ads = {"brand": labels.brand, "length": cuts.lengths(labels.duration_s)}
    parts = [viewing[:0].assign(value="", daypart="", by="")]
    for column in columns:
        rows = tally[tally.by == column]
        if rows.empty and column in of_ads:  # which the stored tallies leave to each ad's labels
            values = viewing.ad_id.map(of_ads[column])
            rows = viewing.assign(value=values, daypart="").dropna(subset="value")
        parts.append(cuts.with_the_rest(rows, viewing).assign(by=column))
    return _joined(parts).astype(dict.fromkeys(["by", "value", "daypart"], "str"))


def _breakdowns(
    inputs: _Inputs, joined: dict[str, pd.DataFrame]
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Return the rates of each cut: of all ads together, of each ad, and their comparisons."""
    selection, every, each = inputs.selection, joined["home_cuts"], joined["ad_cuts"]
    shown = {}
    for column in inputs.columns:
        rows = every[every.by == column]
        if column not in cuts.PUBLIC:
            rows = cuts.without_rare_values(rows, inputs.household_ids)
        if not rows.value.isin([cuts.NOT_GIVEN, cuts.RARE]).all():
            shown[column] = rows
    tested = [column for column, rows in shown.items() if rows.value.nunique() > 1]
    overall, by_ad, pairs = {}, {}, {"": cuts.comparisons(every[:0], 1)}
    for column, rows in shown.items():
        title = selection.titles[column]
        overall[title] = breakdowns.by(rows, "value")
        by_ad[title] = each[each.by == column].drop(columns="by")
        if column in tested:
            families = len(selection.by if column in selection.by else tested)
            pairs[title] = cuts.comparisons(rows, families)
    days = joined["day_rates"].drop(columns="shard").rename(columns={"date": "value"})
    overall["day"] = days[days.ad_id.isna()].drop(columns="ad_id").sort_values("value")
    by_ad["day"] = days.dropna(subset="ad_id")
    by_ad = {name: rows.sort_values(["value", "ad_id"]) for name, rows in by_ad.items()}
    return _labelled(overall), _labelled(by_ad), _labelled(pairs)


def _labelled(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, names=["by"]).reset_index("by").reset_index(drop=True)

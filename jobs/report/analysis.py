"""Work out every figure of a report, from the rows of the selected dates."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa

from hpe.jobs.inputs import creatives
from hpe.jobs.locations import Location
from hpe.jobs.metrics import (
    ads,
    agreement,
    claims,
    coverage,
    database,
    money,
    raking,
    tallies,
    uncertainty,
    wear_out,
)
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.model import Fit
from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS
from hpe.jobs.report.figures import About, Analysis
from hpe.jobs.report.selection import (
    OF_THE_AD,
    PUBLIC,
    Day,
    Names,
    Selected,
    Selection,
    Where,
    folded,
    folded_each,
    resolve,
)
from hpe.jobs.store import derived
from hpe.jobs.store.reading import Store
from hpe.jobs.store.reviewed import Reviewed
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths, tables
from hpe.schemas.choices import Impressions
from hpe.schemas.errors import InputError, LostFileError, StoreError
from hpe.schemas.slots import SLOTS

NOT_GIVEN, RARE = "(not given)", "(smaller groups)"
USUAL_CUTS = ["brand", "campaign", "daypart", "channel", "programme", "length", "slot"]
WEEKS_FROM_DAYS, ALWAYS_WEEKS_FROM_DAYS = 22, 32
"""A selection with so many dates is also divided by week, and from the second, any report."""
_UNTESTED = "day", "length"
"""Lengths are compared by their attentive seconds' cost, since a longer ad is always left more."""

_VIEWINGS = pa.schema({"ad_id": pa.string(), "household_id": pa.string(), "viewings": pa.float64()})
_VIEWED = pa.schema(map(tables.AIRINGS.field, ["ad_id", "household_id", "reason", "present_s"]))


def names_a_home(texts: pd.Series, household_ids: set[str]) -> pd.Series:
    """A short number, such as a family's size, is taken to equal an id by chance."""
    known = pd.Series(texts.dropna().unique(), dtype="str")
    return texts.isin(known[known.isin(household_ids) & ~known.str.fullmatch(r"\d{1,2}")])


def is_shared(rows: pd.DataFrame, *keys: pd.Series) -> pd.Series:
    """Whether each row's group has enough homes to be shown. Sessions may be of one home."""
    homes = rows.household_id.cat.codes.where(rows.household_stated & (rows.present_s > 0))
    return homes.groupby(list(keys), observed=True).transform("nunique") >= MIN_HOUSEHOLDS


def _rates(db: Database, rows: pd.DataFrame, *by: str) -> pd.DataFrame:
    rows = rows.dropna(subset="value")
    sums = rows.groupby(list(by), observed=True)[["present_s", "attentive_s"]].sum().round(6)
    found = uncertainty.both_rates(db.of(rows), by).reset_index()
    return found.merge(sums.reset_index().astype(dict.fromkeys(by, "str")))


def _labelled(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(parts, names=["by"]).reset_index("by").reset_index(drop=True)


def _slots(cut: pd.DataFrame) -> pd.DataFrame:
    rows = cut[cut.by == "slot"].drop(columns="by").rename(columns={"value": "slot"})
    rows = rows.assign(slot=pd.Categorical(rows.slot, SLOTS))
    return rows.sort_values([*{"ad_id"} & set(rows), "slot"], ignore_index=True)


def _breakdowns(
    db: Database, fit: Fit, selection: Selection, household_ids: set[str]
) -> dict[str, pd.DataFrame]:
    """Return the rates of each cut, for all the ads and for each, and its comparisons."""
    rows, days = fit.model.rows, len(selection.dates)
    by_week = days >= (WEEKS_FROM_DAYS if selection.where else ALWAYS_WEEKS_FROM_DAYS)
    columns = dict.fromkeys(
        [*selection.by, *USUAL_CUTS, *selection.segments, *["week"] * by_week, "day"]
    )
    viewing, is_seen = rows[[*claims.AMOUNTS, "ad_id"]], rows.selected & (rows.present_s > 0)
    shown, of_ads = {}, {}
    for column in columns:
        values = safe = (
            claims.column(db, selection.expression(column)).fillna(NOT_GIVEN).where(is_seen)
        )
        if column not in PUBLIC:
            is_safe = ~names_a_home(values, household_ids)
            safe = values.where(is_safe & is_shared(rows, values, rows.ad_id))
            values = values.where((is_safe & is_shared(rows, values)) | ~is_seen, RARE)
            values = values.where(is_shared(rows, values))
        if column == "day" or not values.dropna().isin([NOT_GIVEN, RARE]).all():
            shown[column] = values.astype("category")
            of_ads[selection.titles[column]] = _rates(
                db, viewing.assign(value=safe), "value", "ad_id"
            )
    tested = [
        name for name, groups in shown.items() if groups.nunique() > 1 and name not in _UNTESTED
    ]
    overall, pairs = {}, {}
    for column, values in shown.items():
        describes = (
            "unit"
            if column in (*OF_THE_AD, "length")
            else "household_id" * (column in selection.segments)
        )
        title, levels = selection.titles[column], claims.of_cut(fit, column, values, describes)
        adjusted = claims.adjusted(levels).set_axis(levels.names.astype("str"))
        overall[title] = _rates(db, viewing.assign(value=values), "value").join(adjusted, "value")
        is_tested = ~levels.names.isin([NOT_GIVEN, RARE, "unknown"]) & (column in tested)
        families = len(selection.by if column in selection.by else tested)
        pairs[title] = claims.cut_comparisons(levels, is_tested, families)
    every, each = _labelled(overall), _labelled(of_ads)
    return {
        "slots": _slots(every),
        "ad_slots": _slots(each),
        "breakdowns": every[every.by != "slot"].reset_index(drop=True),
        "ad_breakdowns": each[each.by != "slot"].reset_index(drop=True),
        "cut_comparisons": _labelled(pairs),
    }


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
    state = StoreState(store.files)
    selection = resolve(state, since, until, brand, where, by, compare)
    try:
        with database.connect() as db:
            found = _analysis(db, store, state, selection)
    except LostFileError as error:
        require_unchanged(store, _version(state))  # a run may have replaced the file
        raise LostFileError(f"{error} `hpe aggregate --verify` makes it again.") from error
    require_unchanged(store, found.about.version)
    return found


def _version(state: StoreState) -> str:
    return paths.digest(sorted(state.index.derived.items()))


def require_unchanged(store: Store, version: str) -> None:
    """Readers take no lock, so what they have read may be partly from before a run."""
    store.require_aggregated()
    if _version(StoreState(store.files)) != version:
        raise StoreError(f"A run has changed {store.files.name} meanwhile. Ask again.")


def _count_earlier_viewings(db: Database, state: StoreState, first_date: str) -> None:
    """Make the table `earlier`. Whole months come from their tallies, and the rest from rows."""
    by_month = state.index.tally_paths("homes", tallies.VERSION)
    tallied = {
        m: path
        for m, path in by_month.items()
        if m < first_date[:7] and path in state.index.tallies
    }
    dates = (d for d in sorted(state.index.derived) if d < first_date and d[:7] not in tallied)
    months = (rows for path in tallied.values() for rows in state.files.batches(path, _VIEWINGS))
    db.stream("CREATE TABLE of_months AS FROM parts", "parts", _VIEWINGS, months)
    query = """
        CREATE TABLE earlier AS SELECT ad_id, household_id, sum(viewings) AS viewings FROM (
            FROM of_months UNION ALL
            SELECT ad_id, household_id, 1 FROM parts WHERE reason IS NULL AND present_s > 0
        ) GROUP BY ALL
    """
    db.stream(query, "parts", _VIEWED, (state.rows("airings", date, _VIEWED) for date in dates))


def _analysis(db: Database, store: Store, state: StoreState, selection: Selection) -> Analysis:
    selected = Selected(db, state, selection, store.table("ad_metrics", ["ad_id", "brand"]))
    for name, tally in tallies.TALLIES.items():
        db.run(f"CREATE {'VIEW' if name == 'seconds' else 'TABLE'} {name} AS {tally.query}")
    _count_earlier_viewings(db, state, min(selection.dates, default=""))
    fit, settings = claims.fit(db), store.settings
    rivals = claims.Rivals(db, fit, folded_each(claims.column(db, "coalesce(brand, '')")))
    metrics = ads.metrics(db, settings.inputs.impressions, rivals.for_the_index())
    curves = ads.curves(db)
    labels = state.creatives.register.labels.items()
    shown = {
        ad_id: creatives.spans(labelled["brand_seconds"])
        for ad_id, labelled in labels
        if "brand_seconds" in labelled
    }
    named = _named_pair(selection, metrics)
    ranking = claims.Ranking(fit, metrics.merge(ads.on_the_brand(curves, shown), "left"), named)
    sessions = selected.sessions()
    household_ids = set(
        db.frame(
            "SELECT household_id FROM airings UNION SELECT household_id FROM earlier"
        ).household_id.dropna()
    )
    household_ids |= set(sessions.household_id)
    failed = [s for s in derived.failed_sessions(store.files) if s.date in selection.dates]
    failed_dates = pd.Series([session.date for session in failed], dtype="str", name="date")
    listed = coverage.homes(sessions, [session.household_id for session in failed])
    shown_an_ad = db.frame(
        "SELECT count(DISTINCT household_id) AS homes FROM homes WHERE recorded_s > 0"
    ).homes[0]
    counted = coverage.counted(sessions).groupby(["household_id", "date"]).weight.mean()
    weights, shares = counted.groupby("household_id").sum(), state.index.targets.shares
    described = (
        e.described for date in selection.dates * bool(shares) for e in state.catalogue.read(date)
    )
    recipes = state.catalogue.recipes(selection.dates)
    mixed = (
        f"These figures pool recordings that were measured with {len(recipes)} different sets of "
        "settings or models."
    )
    about = About(
        version=_version(state),
        conditions=selected.conditions(),
        named_cuts=[selection.titles[column] for column in selection.by],
        named_pair=named,
        is_for_a_client=selected.has_rivals,
        recent_days=None,
        homes=int(shown_an_ad) if selection.where else len(listed),
        panel_homes=len(listed),
        effective_homes=float(weights.sum() ** 2 / max((weights**2).sum(), 1e-300)),
        hours=float(listed.hours.sum()),
        unlogged_hours=float(listed.unlogged_hours.sum()),
        is_weighted=sessions.weight.nunique() > 1,
        impressions=settings.inputs.impressions,
        caveats=state.caveats * (len(metrics) > 0) + [mixed] * (len(recipes) > 1),
        note=store.files.read_json(paths.NOTE),
    )
    return Analysis(
        dates=selection.dates,
        about=about,
        overall=ads.overall(db),
        ads=ranking.ads,
        ad_seconds=curves,
        standings=ranking.standings(),
        comparisons=ranking.comparisons,
        robustness=ranking.robustness,
        turns=ads.turns(db, curves),
        benchmark=rivals.benchmark(),
        usual_seconds=claims.usual_curves(db, rivals.lengths_s if selected.has_rivals else None),
        sensitivity=claims.sensitivity(db),
        homes=coverage.problem_counts(listed),
        in_tabulation=coverage.in_tabulation(sessions),
        panel=raking.beside_the_population(raking.panel_of(described, shares), weights, shares),
        validation=agreement.for_a_report(Reviewed(store.files).codes(state)),
        failed_sessions=failed_dates.value_counts().sort_index().reset_index(name="sessions"),
        clocks=coverage.clocks(sessions),
        settings=_settings(settings.model_dump(include={"attention", "ads"}), recipes),
        **money.reach(
            db,
            coverage.counted(sessions),
        ),
        **_money(db, fit, state, selection, settings.inputs.impressions, household_ids),
        **wear_out.tables(db, fit),
        **_breakdowns(db, fit, selection, household_ids),
        **coverage.of_airings(db),
    )


def _money(
    db: Database,
    fit: Fit,
    state: StoreState,
    selection: Selection,
    impressions: Impressions,
    household_ids: set[str],
) -> dict[str, pd.DataFrame]:
    prices, rows = money.Prices(fit, money.spots(db), impressions), fit.model.rows
    values = {}
    for by, column in money.BUYS.items():
        of_rows = claims.column(db, selection.expression(column)).replace("unknown", None)
        values[by] = (
            prices.spots[column].fillna(NOT_GIVEN),
            of_rows.fillna(NOT_GIVEN),
        )
    # A channel that only a manifest names is withheld like any of its values.
    logged = {
        folded(name)
        for partition in state.ad_log.partitions.values()
        for name in partition.channels
    }
    of_spots, of_rows = values["channel"]
    shared = set(of_rows[is_shared(rows, of_rows)].unique()) | {NOT_GIVEN}

    def public(channels: pd.Series) -> pd.Series:
        is_public = channels.isin(shared) | folded_each(channels).isin(logged)
        return channels.where(is_public & ~names_a_home(channels, household_ids), RARE)

    values["channel"] = public(of_spots), public(of_rows)
    return prices.buys(values) | {
        "spend": prices.spend(db),
        "mix": prices.mix(values["channel"][0]),
    }


def _settings(sections: dict[str, dict], recipes: list[dict]) -> pd.DataFrame:
    for number, recipe in enumerate(recipes, 1):
        described = {"recordings": recipe["recordings"]} | recipe["settings"] | recipe["models"]
        sections[f"extraction {number}"] = described
    rows = [
        (part, name, str(value))
        for part, section in sections.items()
        for name, value in section.items()
    ]
    return pd.DataFrame(rows, columns=["section", "name", "value"])


def _named_pair(selection: Selection, metrics: pd.DataFrame) -> tuple[str, str] | None:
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

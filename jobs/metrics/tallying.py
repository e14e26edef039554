"""Make one date's tallies from its rows. `schemas.tallies` says what each holds."""

import zlib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.jobs.metrics import breakdowns, coverage, cuts, listening, totals
from hpe.schemas import tallies
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.states import Status

TABLES = ("sessions", "airings", "exposures", "airing_seconds")
"""Those that `of_date` needs, beside `recordings`. `airings` also needs a `recording_id`."""


def completed(rows: dict[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Give the `airings` of a format 1 store their starters' seconds, from its `exposures`."""
    airings, starters = rows["airings"], rows["exposures"][rows["exposures"].at_start.eq(True)]
    for name, source in ("starter_s", "measured_s"), ("starter_attentive_s", "attentive_s"):
        sums = starters.groupby("airing_id")[source].sum().reindex(airings.airing_id, fill_value=0)
        airings = airings.assign(**{name: airings[name].fillna(sums.set_axis(airings.index))})
    return rows | {"airings": airings}


def of_date(
    date: str, rows: dict[str, pd.DataFrame], columns: Sequence[str] = tallies.STORED_CUTS
) -> dict[str, pa.Table]:
    """The tally `cuts` divides the airings by these columns, and by those of the manifest."""
    sessions, exposures = rows["sessions"], rows["exposures"]
    recordings = rows["recordings"][rows["recordings"].session_id.isin(sessions.session_id)]
    airings = with_sessions(rows["airings"].assign(date=date), sessions)
    counted = airings[airings.reason.isna()]
    failed = (recordings.status == Status.FAILED).groupby(recordings.session_id).sum()
    made = listening.tallies_of(sessions, airings) | {
        "homes": _homes(airings, exposures),
        "seconds": with_sessions(rows["airing_seconds"], sessions),
        "cuts": _cuts(date, counted, columns, cuts.segments(recordings)),
        "funnel": _funnel(airings, exposures),
        "sessions": sessions.assign(
            face_px=sessions.face_px.round(1),
            stated=sessions.household_stated,
            failed_recordings=sessions.session_id.map(failed),
            **coverage.gaze_flags(sessions),
        ),
        "spots": _spots(airings),
        "day_rates": _day_rates(counted),
        "first_exposures": breakdowns.first_exposures(counted[counted.present_s > 0]),
    }
    return {name: _table(name, date, made[name]) for name in tallies.SCHEMAS}


def spots_of(date: str, airings: pd.DataFrame) -> pa.Table:
    """Return that one tally."""
    return _table("spots", date, _spots(airings))


def _table(name: str, date: str, rows: pd.DataFrame) -> pa.Table:
    schema = tallies.SCHEMAS[name]
    columns: Columns = {column: rows[column] for column in schema.names if column in rows}
    columns |= {"date": date, "shard": _shards(rows.ad_id) if "ad_id" in columns else 0}
    if name not in tallies.SUMMED:
        return table_of(columns, schema)
    tally = tallies.SUMMED[name]
    for amount in tally.amounts:
        columns[amount] = np.nan_to_num(rows[amount].to_numpy(float)).round(tallies.DECIMALS)
    for amount in tally.weighted_amounts:
        columns[tallies.weighted(amount)] = columns[amount] * rows.weight.to_numpy()
    return totals.added(name, [table_of(columns | {"rows": 1.0}, schema)])


def _shards(ad_ids: pd.Series) -> pd.Series:
    known = {own: zlib.crc32(own.encode()) % tallies.SHARDS for own in ad_ids.dropna().unique()}
    return ad_ids.map(known).fillna(0)


def with_sessions(rows: pd.DataFrame, sessions: pd.DataFrame) -> pd.DataFrame:
    own = sessions.set_index("session_id").reindex(rows.session_id).set_axis(rows.index)
    return rows.assign(
        household_stated=own.household_stated.eq(True),
        has_weight=rows.weight > 0,
        session_start=own.start_time,
    )


def _is_priced(airings: pd.DataFrame) -> pd.Series:
    return airings.cost.notna() & (airings.impressions > 0) & airings.reason.isna()


def _homes(airings: pd.DataFrame, exposures: pd.DataFrame) -> pd.DataFrame:
    rows = airings[airings.session_id.notna()]
    viewers = _exposure_sums(exposures).reindex(rows.airing_id, fill_value=0).set_axis(rows.index)
    return pd.concat([rows, viewers], axis=1).assign(
        airings=rows.reason.isna(),
        priced_exposures=viewers.exposures * _is_priced(rows),
        priced_attentive_s=rows.attentive_s * _is_priced(rows),
        priced_attended=viewers.attended * _is_priced(rows),
        present_airings=viewers.exposures > 0,
        attended_airings=viewers.attended > 0,
    )


def _exposure_sums(rows: pd.DataFrame) -> pd.DataFrame:
    """Sum the viewers of each airing."""
    starter = rows.at_start.eq(True)
    # Captured and kept watching mean attentive for at least half of the first or last 3 s.
    captured = (rows.opening_attentive_s > 0) & (
        2 * rows.opening_attentive_s >= rows.opening_present_s
    )
    captured &= rows.closing_measured_s > 0
    compared = rows.programme_present_s > 0
    plain = ["down_s", "neighbour_s", "hidden_s", "closed_s", "head_only_s", "viewable", "attended"]
    plain += [
        "opening_present_s",
        "opening_attentive_s",
        "programme_present_s",
        "programme_attentive_s",
    ]
    sums = rows[plain].assign(
        exposures=1,
        starters=starter,
        starters_to_end=starter & rows.at_end.notna(),
        stayers=starter & rows.at_end.eq(True),
        followed=starter & rows.tuned_away_s.notna(),
        tuned_away=starter & (rows.tuned_away_s > 0),
        viewable_attentive_s=rows.attentive_s * rows.viewable,
        captured=captured,
        kept_watching=captured & (2 * rows.closing_attentive_s >= rows.closing_measured_s),
        compared_present_s=rows.present_s * compared,
        compared_attentive_s=rows.attentive_s * compared,
    )
    return sums.astype(float).groupby(rows.airing_id).sum()


def _spots(airings: pd.DataFrame) -> pd.DataFrame:
    # A spot's cost buys the whole market, however many of our homes saw it.
    priced = _is_priced(airings)
    once = priced & ~airings.spot_id.where(priced).duplicated()
    paid = airings.cost.notna() & ~airings.spot_id.duplicated()
    bought = paid & (airings.impressions > 0)
    keys = ["ad_id", "name", "brand", "campaign", "currency", "start_local_date", "duration_s"]
    spots = airings[keys].assign(
        count=1,
        cost=airings.cost.where(once, 0),
        impressions=airings.impressions.where(once, 0),
        spots=paid.astype(int),
        spend=airings.cost.where(paid, 0),
        bought_cost=airings.cost.where(bought, 0),
        bought_impressions=airings.impressions.where(bought, 0),
    )
    spots["spot_id"] = airings.spot_id.where(airings.cost.notna())
    return spots.groupby([*keys, "spot_id"], as_index=False, dropna=False).sum()


def _cuts(
    date: str, counted: pd.DataFrame, columns: Sequence[str], segments: pd.DataFrame
) -> pd.DataFrame:
    """Repeat the airings for each way of dividing them. `segments` is by recording."""
    counted = counted[counted.present_s > 0]
    rows = counted[[*tallies.AD_AND_HOME, "daypart", "weight", *tallies.WATCHING]]
    each = [
        rows.assign(by=column, value=cuts.values(column, date, counted, segments))
        for column in dict.fromkeys([*columns, *segments.columns])
    ]
    return pd.concat(each, ignore_index=True).dropna(subset="value")


def _day_rates(counted: pd.DataFrame) -> pd.DataFrame:
    """Return each ad's rate, and with no `ad_id` that of all together. No ad's id is empty."""
    rows = counted[[*tallies.AD_AND_HOME, "weight", *tallies.WATCHING]]
    rates = breakdowns.by(pd.concat([rows, rows.assign(ad_id="")], ignore_index=True), "ad_id")
    return rates.assign(ad_id=rates.ad_id.mask(rates.ad_id == ""))


def _funnel(airings: pd.DataFrame, exposures: pd.DataFrame) -> pd.DataFrame:
    attended = exposures.airing_id[exposures.attended]
    return airings[["ad_id", "reason"]].assign(
        logged=1,
        recorded=airings.recorded_s > 0,
        measurable=airings.measured_s > 0,
        present=airings.present_s > 0,
        attended=airings.airing_id.isin(attended),
    )

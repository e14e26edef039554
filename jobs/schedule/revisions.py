"""What a new version of a log replaces, and which rows stand where stored logs disagree.

Every log's rows are kept as given, so dropping a log brings back what it had overruled.
"""

import itertools
import json
import shlex
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.logs import (
    AUDIENCE_KEY,
    DAY_BEGINS_S,
    DAY_S,
    PATHLESS,
    TOUCH_S,
    Logs,
)
from hpe.schemas.errors import InputError
from hpe.schemas.rows import EVERYONE, ID_AUDIENCES, NEW_EVENING_S, NOT_AIRED, SPOT_LABELS

OVERRULED = "overruled"

Pairs = tuple[np.ndarray, np.ndarray]

REACH_S = DAY_S + DAY_BEGINS_S
"""No two rows of one broadcast day are further apart."""
MAX_MOVE_S = 3700.0
"""A correction may move a spot by a little over an hour: a missed change to summer time."""
_OF_THE_FILE = ["log", "intake_date", "broadcast_day", "lists_all_ads"]


def _neighbours(groups: np.ndarray, start_s: np.ndarray, duration_s: np.ndarray) -> Pairs:
    """Return, both ways round, the rows of one group that overlap or start together."""
    order = np.lexsort((start_s, groups))
    groups, start_s = groups[order], start_s[order]
    until_s = start_s + np.fmax(duration_s[order] - 0.002, TOUCH_S)
    firsts, seconds = [np.empty(0, int)], [np.empty(0, int)]
    left, step = np.arange(len(order)), 1
    while len(left := left[left + step < len(order)]):
        left = left[(groups[left + step] == groups[left]) & (start_s[left + step] <= until_s[left])]
        firsts.append(order[left])
        seconds.append(order[left + step])
        step += 1
    return np.concatenate(firsts + seconds), np.concatenate(seconds + firsts)


def overruled(rows: pd.DataFrame, groups: np.ndarray) -> tuple[np.ndarray, Pairs]:
    """Flag the ads that are cancelled or give way to a later log, within each of `groups`.

    Also returns the positions of each spot that stands, and of its row in an earlier log.
    """
    start_s, length_s = rows.start_s.to_numpy(), rows.duration_s.to_numpy()
    earlier, other = _neighbours(groups, start_s, length_s)
    ads, paths = (pd.factorize(rows[column])[0] for column in ("ad_id", "log_path"))
    end_s, number = start_s + length_s, rows.log.to_numpy()
    aired, is_marker = rows.skipped.isna().to_numpy(), rows.skipped.eq(NOT_AIRED).to_numpy()
    shared_s = np.minimum(end_s[earlier], end_s[other]) - np.maximum(
        start_s[earlier], start_s[other]
    )
    together = np.abs(start_s[earlier] - start_s[other]) <= TOUCH_S
    # Logs' clocks differ a little, so two ads that merely run into each other both aired.
    mostly = 2 * shared_s > np.minimum(length_s[earlier], length_s[other])
    same_ad, two_logs = ads[earlier] == ads[other], paths[earlier] != paths[other]
    # A log without a status may be a plan, so only one that says `aired` undoes a cancellation.
    reinstated = (
        two_logs & (number[earlier] > number[other]) & rows.said_aired.to_numpy(bool)[earlier]
    )
    cancels = is_marker[other] & same_ad & (together | (two_logs & mostly)) & ~reinstated
    lost = np.zeros(len(rows), bool)
    lost[earlier[cancels & aired[earlier]]] = True
    live = aired & ~lost
    yields = live[earlier] & live[other] & two_logs & (number[earlier] < number[other])
    yields &= mostly | (same_ad & (together | (shared_s > TOUCH_S)))
    lost[earlier[yields]] = True
    repeats = yields & same_ad & ~lost[other]
    return lost, (other[repeats], earlier[repeats])


def standing_ads(logs: Logs) -> pd.DataFrame:
    """Return the rows, each audience under one name, and those that do not stand `skipped`."""
    rows = logs.ads.assign(audience=logs.audiences(), channel=logs.usual_names(logs.ads.channel))
    rows = rows.reset_index(drop=True)
    if rows.log_path.nunique() < 2 and not rows.skipped.eq(NOT_AIRED).any():
        return rows
    groups = rows.groupby(["wall_clock", "audience_kind", "audience"]).ngroup().to_numpy()
    lost, repeats = overruled(rows, groups)
    return _with_earlier_labels(rows.assign(skipped=rows.skipped.mask(lost, OVERRULED)), *repeats)


def _with_earlier_labels(rows: pd.DataFrame, kept: np.ndarray, gone: np.ndarray) -> pd.DataFrame:
    """A channel's log and an agency's each say things of a spot that the other does not."""
    if not len(kept):
        return rows
    earlier = rows.iloc[gone].set_axis(kept).sort_values("log", ascending=False, kind="stable")
    by_spot = earlier.groupby(level=0)
    others = rows.others.to_numpy(object, na_value="{}", copy=True)
    for row, text in earlier.others.dropna().items():
        both = json.loads(text) | json.loads(others[row])  # type: ignore[call-overload]
        others[row] = json.dumps(both, sort_keys=True)  # type: ignore[call-overload]
    is_listed = by_spot.lists_all_ads.any().reindex(rows.index, fill_value=False)
    return rows.fillna(by_spot[SPOT_LABELS].first()).assign(
        lists_all_ads=rows.lists_all_ads | is_listed,
        others=pd.Series(others, dtype="str").mask(others == "{}"),
    )


def standing_tuning(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows in order of home and time, less the time for which a later log has a row."""
    rows = rows.sort_values(["household_id", "from_s"], ignore_index=True)
    homes = rows.household_id
    disputed = homes.isin(homes[rows.to_s > rows.from_s.groupby(homes).shift(-1)])
    if not disputed.any():
        return rows
    pieces = [
        piece for _, of_home in rows[disputed].groupby("household_id") for piece in _pieces(of_home)
    ]
    positions, from_s, to_s = map(list, zip(*pieces, strict=True))
    cut = rows.iloc[positions].assign(from_s=from_s, to_s=to_s)
    whole = pd.concat([rows[~disputed], cut])
    return whole.sort_values(["household_id", "from_s"], ignore_index=True)


def _pieces(home: pd.DataFrame) -> list[tuple[Any, float, float]]:
    """Return the row that holds, and from when to when, throughout one home's rows."""
    home = home.sort_values("log", kind="stable")
    edges_s = np.unique(home[["from_s", "to_s"]])
    holder = np.full(len(edges_s), -1)
    for row, (first, end) in enumerate(edges_s.searchsorted(home[["from_s", "to_s"]].to_numpy())):
        holder[first:end] = row
    changes = np.flatnonzero(np.diff(holder, prepend=-2))
    return [
        (home.index[holder[first]], edges_s[first], edges_s[end])
        for first, end in itertools.pairwise(changes)
        if holder[first] >= 0
    ]


def _isin(rows: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    return pd.MultiIndex.from_frame(rows).isin(pd.MultiIndex.from_frame(others.drop_duplicates()))


def _contents(rows: pd.DataFrame) -> pd.Series:
    return pd.util.hash_pandas_object(rows.drop(columns=_OF_THE_FILE, errors="ignore"), index=False)


def _revised(old: pd.DataFrame, replaced: np.ndarray, new: pd.DataFrame) -> pd.DataFrame:
    """A row that is given again keeps its number, so an unchanged file overrules nothing."""
    before, now = _contents(old), _contents(new)
    stored = old.set_axis(before)[~before.duplicated().to_numpy()]
    earlier = stored.reindex(now).set_axis(new.index)
    kept = {c: earlier[c].fillna(new[c]) for c in ("log", "intake_date") if c in old}
    new = new.assign(**kept).astype(old.dtypes)
    return pd.concat([old[~replaced & ~before.isin(now)], new], ignore_index=True)


def revised_ads(
    stored: Logs, new: Logs, path: str, replaces: Collection[str], entries: Entries
) -> pd.DataFrame:
    """Return all the rows, once `new` has revised the log of its own `path` and `replaces`."""
    old, rows = (table.ads.assign(audience=table.audiences()) for table in (stored, new))
    within_reach = _given_again(old, rows[rows.skipped.isna()], entries)
    spots = old[within_reach & old.skipped.isna() & ~old.log_path.isin(replaces)]
    of_file = _with_fates(
        spots[spots.log_path.eq(path) | spots.log_path.str.startswith(PATHLESS)], rows
    )
    of_file = of_file[of_file.log_path.eq(path) | _of_an_earlier_version(of_file, rows)]
    _refuse_to_erase(of_file, path)
    revised = old.log_path.isin([path, *replaces]) | old.index.isin(of_file.index)
    return _revised(stored.ads, within_reach & revised.to_numpy(), new.ads)


def _given_again(old: pd.DataFrame, aired: pd.DataFrame, entries: Entries) -> np.ndarray:
    """Flag the rows of the days and recordings for which a new version has aired rows."""
    key, timed = AUDIENCE_KEY, aired[aired.wall_clock]
    named = aired.audience_kind.isin(ID_AUDIENCES) & ~_of_another_night(aired, entries)
    replaced = _isin(old[key], _with_other_names(aired.loc[named, key], entries))
    replaced |= ~old.wall_clock.to_numpy() & _isin(old[key], aired.loc[~aired.wall_clock, key])
    replaced |= _isin(old[[*key, "broadcast_day"]], timed[[*key, "broadcast_day"]])
    # A version that says who was shown the ads corrects one that did not.
    replaced |= (
        old.audience_kind.eq(EVERYONE) & old.broadcast_day.isin(timed.broadcast_day)
    ).values
    return replaced | _amid(old, timed)


def _of_another_night(aired: pd.DataFrame, entries: Entries) -> np.ndarray:
    """Flag the rows that are far from the footage that they name. Its name may be used again."""
    starts_s = {
        (kind, getattr(entry.described, kind)): entry.described.start_s
        for entry in entries.values()
        for kind in ID_AUDIENCES
    }
    named_s = np.array(
        [starts_s.get(audience) for audience in aired[AUDIENCE_KEY].itertuples(False)], float
    )
    return aired.wall_clock.to_numpy() & (
        np.abs(aired.start_s.to_numpy() - named_s) > NEW_EVENING_S
    )


def _with_fates(spots: pd.DataFrame, new: pd.DataFrame) -> pd.DataFrame:
    """Say of each spot whether it is `accounted_for`: by a new row at its time, or by one of its ad
    nearby. Late rows repeat ads too, so the second needs a day's worth of rows. Audiences that
    `new` names in another way are left out."""
    key, day = ["wall_clock", *AUDIENCE_KEY], ["wall_clock", *AUDIENCE_KEY, "broadcast_day"]
    new = new.assign(new_s=new.start_s, new_length_s=new.duration_s).sort_values("start_s")
    spots = spots[_isin(spots[key], new[key])].sort_values("start_s")

    def nearest(*by: str) -> pd.DataFrame:
        rows = new[[*by, "start_s", "new_s", "new_length_s"]]
        found = pd.merge_asof(spots, rows, on="start_s", by=list(by), direction="nearest")
        return found.set_axis(spots.index)

    at, of_its_ad = nearest(*key), nearest(*key, "ad_id")
    lengths_s = np.where(at.new_s < at.start_s, at.new_length_s.fillna(0), at.duration_s)
    is_covered = (at.new_s - at.start_s).abs() < np.maximum(lengths_s - TOUCH_S, TOUCH_S)
    days = new.groupby(day, dropna=False).start_s.agg(["size", "min", "max"]).reset_index()
    count, first_s, last_s = spots[day].merge(days, how="left")[["size", "min", "max"]].to_numpy().T
    stored = spots.groupby([*day, "log_path"], dropna=False).start_s
    interleaves = (first_s <= stored.transform("max")) & (last_s >= stored.transform("min"))
    share = count / stored.transform("size")
    is_whole_day = (share >= 1) | ((share > 0.5) & interleaves)
    has_moved = ((of_its_ad.new_s - spots.start_s).abs() <= MAX_MOVE_S) & is_whole_day
    return spots.assign(accounted_for=is_covered | has_moved)


def _of_an_earlier_version(spots: pd.DataFrame, new: pd.DataFrame) -> pd.Series:
    """A log without a path is taken to be the new one's if that accounts for most of its spots.

    One advertiser's log is no version of the rows of other brands.
    """
    could_be = (
        spots.brand.isna() | spots.brand.isin(new.brand.dropna()) | (new.brand.nunique() != 1)
    )
    shares = spots[could_be].groupby("log_path").accounted_for.mean()
    return could_be & spots.log_path.isin(shares.index[shares > 0.5])


def _refuse_to_erase(spots: pd.DataFrame, path: str) -> None:
    days = spots.fillna({"broadcast_day": ""}).groupby(["log_path", *AUDIENCE_KEY, "broadcast_day"])
    counts = days.accounted_for.agg(kept="sum", stored="size").reset_index()
    erased = counts[2 * counts.kept < counts.stored]
    if len(erased):
        log, _, audience, day, kept, count = erased.iloc[0]
        whose = f" for {audience!r}" * bool(audience) + f" on {day}" * bool(day)
        raise _erasing(path, f"{count - kept:,} of the {count:,} spots that it had{whose}", log)


def _erasing(path: str, what: str, stored_as: str) -> InputError:
    return InputError(
        f"{path} would remove {what}. If these are late rows, give them alone, under another file "
        f"name. If this version is complete, add --replaces {shlex.quote(stored_as)}"
    )


def _with_other_names(named: pd.DataFrame, entries: Entries) -> pd.DataFrame:
    """Add the recordings of each session, and each session whose recordings are all named."""
    keys = set(zip(named.audience_kind, named.audience, strict=True))
    sessions: dict[str, set[tuple[str, str]]] = {}
    for name, entry in entries.items():
        sessions.setdefault(entry.described.session_id, set()).add(("recording_id", name))
    for name, recordings in sessions.items():
        if ("session_id", name) in keys or recordings <= keys:
            keys |= {("session_id", name), *recordings}
    return pd.DataFrame(list(keys), columns=named.columns, dtype="str")


def _amid(old: pd.DataFrame, timed: pd.DataFrame) -> np.ndarray:
    """Flag the rows among a new day's spots, which another version may have put on another day."""
    key = AUDIENCE_KEY
    days = timed.assign(end_s=timed.start_s + timed.duration_s).groupby([*key, "broadcast_day"])
    spans = days.agg(from_s=("start_s", "min"), to_s=("end_s", "max")).reset_index()
    rows = old.assign(row=np.arange(len(old)), at_s=old.start_s + old.duration_s - TOUCH_S)
    rows = rows.loc[rows.wall_clock & rows.at_s.notna(), [*key, "row", "at_s", "start_s"]]
    met = pd.merge_asof(
        rows.sort_values("at_s"),
        spans.sort_values("from_s"),
        left_on="at_s",
        right_on="from_s",
        by=key,
    )
    return np.isin(np.arange(len(old)), met.row[met.start_s < met.to_s - TOUCH_S])


def revised_tuning(
    old: pd.DataFrame, new: pd.DataFrame, path: str, replaces: Collection[str]
) -> pd.DataFrame:
    """Return all the rows, once `new` has revised the log of its own `path` and `replaces`.

    A home's day is replaced if `new` gives it again: it spans half of that day's time. Late rows
    change only the time that they cover. Fewer rows that repeat a stored one could be either.
    """
    key, times = ["household_id", "broadcast_day"], ["household_id", "channel", "from_s", "to_s"]
    of_file = old[old.log_path.isin([path, *replaces]) | old.log_path.str.startswith(PATHLESS)]
    spans = new.groupby(key).agg(low=("from_s", "min"), high=("to_s", "max"))
    of_file = of_file.join(spans, on=key)
    days = of_file.assign(
        length_s=of_file.to_s - of_file.from_s,
        covered_s=(
            of_file.to_s.clip(upper=of_file.high) - of_file.from_s.clip(lower=of_file.low)
        ).clip(lower=0),
        repeated=_isin(of_file[times], new[times]),
    )[of_file.low.notna()]
    key = [*key, "log_path"]
    sums = days.groupby(key, as_index=False)[["length_s", "covered_s", "repeated"]].sum()
    is_covered = 2 * sums.covered_s >= sums.length_s
    is_meant = (sums.repeated > 0) & sums.log_path.isin(replaces)
    doubtful = sums[(sums.repeated > 0) & ~is_covered & ~is_meant & (sums.log_path == path)]
    if len(doubtful):
        home, day = doubtful[["household_id", "broadcast_day"]].iloc[0]
        raise _erasing(path, f"most of the time that it had for {home!r} on {day}", path)
    return _revised(old, _isin(old[key], sums.loc[is_covered | is_meant, key]), new)

"""Which rows stand where stored logs say different things of one moment.

Every log's rows are kept as given, so dropping a log brings back what it had overruled.
"""

import itertools
import json
from typing import Any

import numpy as np
import pandas as pd

from hpe.jobs.store.logs import TOUCH_S, Logs
from hpe.schemas.rows import NOT_AIRED, SPOT_LABELS

OVERRULED = "overruled"

Pairs = tuple[np.ndarray, np.ndarray]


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
    own, other = _neighbours(groups, start_s, length_s)
    ads, paths = (pd.factorize(rows[column])[0] for column in ("ad_id", "log_path"))
    end_s, number = start_s + length_s, rows.log.to_numpy()
    aired, is_marker = rows.skipped.isna().to_numpy(), rows.skipped.eq(NOT_AIRED).to_numpy()
    shared_s = np.minimum(end_s[own], end_s[other]) - np.maximum(start_s[own], start_s[other])
    together = np.abs(start_s[own] - start_s[other]) <= TOUCH_S
    # Logs' clocks differ a little, so two ads that merely run into each other both aired.
    mostly = 2 * shared_s > np.minimum(length_s[own], length_s[other])
    same_ad, two_logs = ads[own] == ads[other], paths[own] != paths[other]
    # A log without a status may be a plan, so only one that says `aired` undoes a cancellation.
    reinstated = two_logs & (number[own] > number[other]) & rows.said_aired.to_numpy(bool)[own]
    cancels = is_marker[other] & same_ad & (together | (two_logs & mostly)) & ~reinstated
    lost = np.zeros(len(rows), bool)
    lost[own[cancels & aired[own]]] = True
    live = aired & ~lost
    yields = live[own] & live[other] & two_logs & (number[own] < number[other])
    yields &= mostly | (same_ad & (together | (shared_s > TOUCH_S)))
    lost[own[yields]] = True
    repeats = yields & same_ad & ~lost[other]
    return lost, (other[repeats], own[repeats])


def ads(logs: Logs) -> pd.DataFrame:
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


def tuning(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows in order of home and time, less the time for which a later log has a row."""
    rows = rows.sort_values(["household_id", "from_s"], ignore_index=True)
    homes = rows.household_id
    disputed = homes.isin(homes[rows.to_s > rows.from_s.groupby(homes).shift(-1)])
    if not disputed.any():
        return rows
    pieces = [piece for _, own in rows[disputed].groupby("household_id") for piece in _pieces(own)]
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

"""Find the rows that are past midnight, in a log that keeps them under the evening's date."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Sequence

from hpe.jobs.inputs import timestamps
from hpe.jobs.inputs.sheet import Sheet

DAY_S, NOON_S, DAWN_S = 86_400, 12 * 3600, 6 * 3600
CLOSE_S = 600
"""Neighbouring rows that would be this close across midnight are unlikely to be so by chance."""


def rows_past(
    rows: Sheet, column: str, times: Sequence[str], whose: Sequence[Hashable]
) -> set[int]:
    """Go by the order of each audience's rows under each date. `times` is that column's."""
    clocks_s = {text: timestamps.clock_s(text) for text in set(times)}
    groups: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for row, (text, day) in enumerate(zip(times, rows["date"], strict=True)):
        if day and (clock_s := clocks_s[text]) is not None:
            groups[whose[row], day][row] = clock_s
    found: set[int] = set()
    for group in groups.values():
        in_order = list(group.items())
        if _is_sorted(in_order):
            continue
        late = _after_turn(in_order)
        if not late and not _is_sorted(in_order[::-1]):  # some logs put the newest first
            late = _after_turn(in_order[::-1])
            for (_, before_s), (row, after_s) in itertools.pairwise([] if late else in_order):
                if 0 <= after_s + DAY_S - before_s <= CLOSE_S:
                    cause = "may be on its date or the day after, as the rows are out of order"
                    rows.complain(row, column, f"{times[row]!r} {cause}. Sort them by time.")
        found.update(late)
    # Once one audience shows that the dates are broadcast days, that holds for the others too.
    for group in groups.values() if found else ():
        found.update(group if max(group.values()) < DAWN_S else ())
    return found


def _is_sorted(clocks: list[tuple[int, float]]) -> bool:
    return all(first[1] <= second[1] for first, second in itertools.pairwise(clocks))


def _after_turn(clocks: list[tuple[int, float]]) -> list[int]:
    """Return the rows after the clock turns from evening to morning, if it otherwise only rises."""
    steps = enumerate(itertools.pairwise(clock_s for _, clock_s in clocks), 1)
    # A minute's disorder is common, where a log's rows come from several machines.
    falls = [(n, before - after) for n, (before, after) in steps if before - after > 60]
    if len(falls) != 1 or falls[0][1] < NOON_S or clocks[-1][1] >= NOON_S:
        return []
    return [row for row, _ in clocks[falls[0][0] :]]

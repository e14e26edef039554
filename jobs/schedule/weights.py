"""Give a weight to the recordings whose manifest states none, in a store that has weights."""

from dataclasses import replace

from hpe.jobs.inputs.problems import Problems
from hpe.jobs.store.catalogue import Catalogue, household_key
from hpe.schemas.rows import Entry

PLAUSIBLE_RATIO = 4.0
"""The default of 1 may lie this many times below or above all the store's weights."""


def carry_over(unweighted: list[Entry], catalogue: Catalogue, problems: Problems) -> list[str]:
    """Give each its stored weight, or else its home's latest. Return the homes that get one.

    Call it before the entries are staged.
    """
    ranges = [own.weights for own in catalogue.table.partitions.values()]
    if all(own == (1, 1) for own in ranges):
        return []
    low, high = min(own[0] for own in ranges), max(own[1] for own in ranges)
    keys = [
        [
            ("recording_id", entry.described.recording_id),
            household_key(entry.described.household_id),
        ]
        for entry in unweighted
    ]
    dates = catalogue.table.dates_by_key(key for own in keys for key in own)
    stored = {}
    for date in sorted({own[-1] for own in dates.values()}):
        for earlier in sorted(catalogue.read(date), key=lambda e: e.described.start_s or 0):
            stored["recording_id", earlier.described.recording_id] = earlier.described.weight
            stored[household_key(earlier.described.household_id)] = earlier.described.weight
    carried = set()
    for entry, own in zip(unweighted, keys, strict=True):
        weight, home = next((stored[key] for key in own if key in stored), None), own[1][1]
        if weight is not None and weight != entry.described.weight:
            entry.described = replace(entry.described, weight=weight)
            carried.add(home)
        elif weight is None and not low / PLAUSIBLE_RATIO <= 1 <= high * PLAUSIBLE_RATIO:
            problems.add(
                f"The home {home!r} has no weight, and the store's homes weigh {low:,g} to "
                f"{high:,g}. Give the manifest a weight column.",
                kind="Homes without a weight",
            )
    return sorted(carried)

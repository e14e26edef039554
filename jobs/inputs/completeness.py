"""Judge whether an ad log lists every ad of its breaks, or only one buyer's spots."""

import pandas as pd

from hpe.jobs.inputs import headings
from hpe.jobs.inputs.sheet import Sheet

ADJOINING_S = 10.0
_BUYERS = ("advertiser", "advertisername", "client", "clientname")


def lists_all_ads(rows: Sheet, table: pd.DataFrame) -> bool:
    """`table` has a row for each of `rows`. Without evidence either way, the log is complete."""
    timed = table[table.skipped.ne("not aired")].sort_values(["audience", "start_s"])
    timed = timed.drop_duplicates(["audience", "start_s", "ad_id"])
    is_ad = timed.skipped.isna()
    by_audience = timed.assign(end_s=timed.start_s + timed.duration_s).groupby("audience")
    follows = (timed.start_s - by_audience.end_s.shift()).abs() <= ADJOINING_S
    adjoins = (follows | follows.shift(-1, fill_value=False))[is_ad]
    ads = timed[is_ad]
    first_to_last = follows & is_ad & is_ad.shift(fill_value=False)
    counted = ads.groupby((~first_to_last).cumsum()[is_ad]).start_s.transform("size")
    if (ads[["position", "break_size"]].max(axis=1) > counted).any():
        return False
    if (~is_ad).any() and 2 * adjoins.sum() > len(ads):  # its programme rows fill the gaps
        return True
    buyers = [cells for name, cells in rows.others.items() if headings.plain(name) in _BUYERS]
    for cells in (rows["brand"], *buyers):
        if len({cells[row].casefold() for row in ads.index} - {""}) == 1:
            return False
    # A channel's breaks hold several ads, so a log of lone ones has left the others out.
    is_of_channels = (ads.wall_clock & ads.audience_kind.eq("channel")).any()
    return not (is_of_channels and len(ads) > 1 and 2 * adjoins.sum() < len(ads))

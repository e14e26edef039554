"""Whether ads are watched less as a home sees them again, with the homes and slots evened out."""

import numpy as np
import pandas as pd
from scipy import sparse

from hpe.jobs.metrics.claims import AMOUNTS, MAX_VIEWINGS
from hpe.jobs.metrics.database import Database
from hpe.jobs.metrics.model import PLACEMENT, Fit, Levels

_EVENED = "household_id", *PLACEMENT
_CELLS = MAX_VIEWINGS + 1
_AS_MEASURED = """
    SELECT {by}, count(DISTINCT household_id) AS households,
        share(later.weight * later.attentive_s, later.weight * later.present_s) AS attention_rate,
        share(later.weight * first.attentive_s, later.weight * first.present_s)
            AS rate_at_first_exposure,
        any_value(later.{cell}) AS cell
    FROM viewings AS later
    LEFT JOIN (FROM viewings WHERE exposure = 1) AS first USING (ad_id, household_id)
    WHERE later.exposure > 1 GROUP BY ALL ORDER BY ALL
"""


def _against_the_first(levels: Levels) -> pd.DataFrame:
    """A level's name is its count of viewings, plus some multiple of `_CELLS` for its ad."""
    cells = levels.names.to_numpy(int)
    first = pd.Index(cells).get_indexer(pd.Index(cells - cells % _CELLS + 1))
    later = np.flatnonzero((cells % _CELLS > 1) & (first >= 0))
    return levels.between(later, first[later], len(later)).set_axis(cells[later])


def _trend(levels: Levels, sizes: pd.Series) -> pd.DataFrame:
    """Test the slope against the logarithm of the count, as the change over the counts seen."""
    counts = levels.names.to_numpy(int)
    size, x = sizes[levels.names].to_numpy() * levels.known, np.log(counts)
    ends, weights = np.empty((0, 2), int), np.empty((0, len(x)))
    if levels.known.sum() > 1:
        x -= np.average(x, weights=size)
        weights = np.ptp(x[levels.known]) * (size * x / (size @ x**2))[None]
        ends = counts[levels.known][None, [0, -1]]
    found = pd.DataFrame(ends, columns=["from_exposure", "to_exposure"])
    return found.join(levels.contrast(sparse.csr_array(weights)))


def tables(db: Database, fit: Fit) -> dict[str, pd.DataFrame]:
    """Return each later viewing against the first, for all the ads and for each, and the trend."""
    rows = fit.model.rows
    count = rows.exposure.clip(upper=MAX_VIEWINGS).where(rows.selected).astype(float)
    is_repeated = count.groupby(rows.ad_id).transform("max") > 1
    cell = (_CELLS * rows.ad_id.cat.codes.astype(int) + count).where(is_repeated)
    viewings = rows[[*AMOUNTS, "ad_id"]].assign(exposure=count, cell=cell)
    db.name(viewings=viewings.dropna().astype({"exposure": int, "cell": int}))

    def table(levels: Levels, by: str, cell: str) -> pd.DataFrame:
        found = db.frame(_AS_MEASURED.format(by=by, cell=cell)).round(12)
        found = found.join(_against_the_first(levels), "cell").drop(columns=["cell", "separable"])
        return found.assign(clear=found.clear.eq(True))

    of_all = fit.levels(count, {"unit", *_EVENED})
    return {
        "wear_out": table(of_all, "later.exposure", "exposure"),
        "ad_wear_out": table(fit.levels(cell, _EVENED), "ad_id, later.exposure", "cell"),
        "wear_out_trend": _trend(of_all, rows.share_weight.groupby(count).sum()),
    }

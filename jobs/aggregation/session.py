"""Aggregate one session. This runs in a worker's child process."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa

from hpe.attention import classify
from hpe.jobs.aggregation import footage, timeline
from hpe.jobs.aggregation.exposure import Exposure
from hpe.jobs.aggregation.intervals import Intervals
from hpe.jobs.schedule import ad_breaks, labels
from hpe.jobs.schedule.layout import Session
from hpe.jobs.store.files import Files
from hpe.schemas import tables
from hpe.schemas.arrow import Columns, table_of
from hpe.schemas.settings import Ads, Attention
from hpe.schemas.states import State


def derive(
    store: str,
    session: Session,
    logged: pd.DataFrame,
    attention: Attention,
    ads: Ads,
) -> dict[str, pa.Table]:
    """Return the session's rows of each of `tables.BY_DATE`."""
    attention = attention.model_copy(update=dict(session.camera_position))
    seen = footage.read(Files(store), session)
    grid = seen.observed.grid
    classified = classify.classify(seen.observed, attention)
    people = timeline.viewers(session.session_id, classified, grid)
    began = None if session.start_s is None else datetime.fromtimestamp(session.start_s, UTC)
    stated: Columns = {"household_stated": session.household_stated, "start_time": began}
    stated |= session.sound_columns
    parts = {
        "sessions": [timeline.summary(grid, people, attention) | stated | session.schedule_columns],
        "tracks": timeline.tracks(seen, classified.motionless_track_ids, people),
        "spans": timeline.spans(grid, people),
        "viewer_seconds": timeline.viewer_seconds(seen, people),
    }
    if len(logged):
        occupied = Intervals.of_samples(
            grid.edges_s, classified.states.max(axis=0, initial=0) >= State.ATTENTIVE
        )
        shown = ad_breaks.arrange(logged, session.duration_s, ads)
        shown = replace(shown, airings=labels.of_session(shown.airings, session))
        exposure = Exposure(session.session_id, shown, grid, people, occupied)
        parts["airings"] = [labels.as_logged(exposure.airings())]
        parts["exposures"] = [exposure.exposures(viewer) for viewer in people]
        parts["airing_seconds"] = [exposure.airing_seconds()]
    common = {name: getattr(session, name) for name in ("session_id", "household_id", "weight")}
    made = {
        name: pa.concat_tables(
            [
                schema.empty_table(),
                *(table_of(_rounded(part) | common, schema) for part in parts.get(name, [])),
            ]
        ).combine_chunks()
        for name, schema in tables.BY_DATE.items()
    }
    if len(logged):
        made["airings"] = labels.with_other_columns(made["airings"], shown.airings.others)
    return made


def _rounded(columns: Columns) -> Columns:
    """Round seconds, so that equal sums compare equal."""
    return {
        name: np.round(values, 6) if name.endswith("_s") and values is not None else values
        for name, values in columns.items()
    }

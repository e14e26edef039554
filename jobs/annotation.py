"""Draw one recording's stored results on its pictures. Nothing is detected anew."""

import numpy as np
import pandas as pd

from hpe import boxes, drawing
from hpe.attention.parameters import LINKING, PRESENCE
from hpe.jobs.schedule import layout
from hpe.jobs.store.catalogue import Entries
from hpe.jobs.store.reading import Store
from hpe.schemas.observations import ACTIVITY_SHAPE

BLUR_AROUND_S = 1.1
"""A head is blurred this long before and after it was found too, which spans two searches."""
ROUNDING_S = 0.001
BOX, POSE = ["x", "y", "w", "h"], ["yaw_deg", "pitch_deg", "roll_deg"]
HEAD, BODY = [f"head_{side}" for side in BOX], [f"body_{side}" for side in BOX]
_AWAY_WORDS = {
    "down_s": "down",
    "closed_s": "eyes closed or lowered",
    "neighbour_s": "to a neighbour",
    "hidden_s": "no face",
}
_COLOURS = {"attentive": (70, 150, 20), "away": (20, 110, 225)}
_GREY, _BLACK = (110, 110, 110), (30, 30, 30)


def _around(rows: pd.DataFrame, t_s: float, reach_s: float) -> pd.DataFrame:
    return rows[slice(*rows.t_s.searchsorted([t_s - reach_s, t_s + reach_s]))]


class Annotation:
    """One recording's rows, on the recording's own clock."""

    def __init__(self, store: Store, entries: Entries, name: str) -> None:
        session_id = entries[name].described.session_id
        (session,) = layout.sessions(
            e for e in entries.values() if e.described.session_id == session_id
        )
        offset_s = next(part.offset_s for part in session.recordings if part.recording_id == name)

        def own(table: str) -> pd.DataFrame:
            return store.table(
                table, filters=[("date", "==", session.date), ("session_id", "==", session_id)]
            )

        tracks, spans, airings, seconds = map(own, ("tracks", "spans", "airings", "viewer_seconds"))
        self.frames, self.bodies = (store.of_recording(t, name) for t in ("frames", "bodies"))
        self.frames["skimmed"] = self.frames.skimmed.eq(True)  # null in a store of format 1
        self.searches = self.frames[self.frames.activity.notna()]
        self.faces = (
            store.of_recording("faces", name)
            .merge(tracks[tracks.recording_id == name][["track_id", "viewer_id"]], how="left")
            .sort_values("t_s")
        )
        seconds = seconds[seconds.recording_id == name]
        self.seconds = seconds.assign(t_s=seconds.second + 0.5).sort_values("t_s")
        self.spans = spans.assign(start_s=spans.start_s - offset_s, end_s=spans.end_s - offset_s)
        self.airings = (
            airings[airings.recorded_s > 0]
            .assign(start_s=airings.start_s - offset_s)
            .dropna(subset="ad_id")
            .sort_values("start_s")
        )

    def draw(self, bgr: np.ndarray, t_s: float, scale: float, blur: bool) -> None:
        """`scale` is from the picture's pixels to the stored ones."""
        t_s += ROUNDING_S
        frame = self.frames.iloc[max(0, int(self.frames.t_s.searchsorted(t_s)) - 1)]
        if blur and frame.reason in ("skipped", "missing", "damaged"):
            bgr[:] = 0  # nobody looked for faces here
        elif blur and frame.skimmed:  # a brief visit may have gone unseen
            drawing.blur(bgr, np.array([0, 0, *bgr.shape[1::-1]]))
        elif blur:
            self._blur(bgr, t_s, scale)
        self._draw_viewers(bgr, t_s, _around(self.faces, frame.t_s, ROUNDING_S), scale)
        begun = self.airings[self.airings.start_s <= t_s].tail(1)
        on_air = begun[t_s < begun.start_s + begun.duration_s]
        ads = zip(on_air.ad_id, on_air.name, strict=True)
        words = [f"{t_s:.1f} s", *(f"ad {a}" + f": {n}" * isinstance(n, str) for a, n in ads)]
        words += [] if frame.measured else [f"unmeasured: {frame.reason}"]
        drawing.label(bgr, " | ".join(words), 0, 0, _BLACK)

    def _draw_viewers(self, bgr: np.ndarray, t_s: float, faces: pd.DataFrame, scale: float) -> None:
        now = self.spans[(self.spans.start_s <= t_s) & (t_s < self.spans.end_s)]
        states = dict(zip(now.viewer_id, now.state, strict=True))
        labelled = {}
        for _, row in self.seconds[self.seconds.second == int(t_s)].iterrows():
            if (state := states.get(row.viewer_id)) in _COLOURS:
                away_s = row[list(_AWAY_WORDS)].astype(float)
                is_known = state == "away" and away_s.max() > 0
                why = f": {_AWAY_WORDS[str(away_s.idxmax())]}" if is_known else ""
                text = f"{row.viewer_id.rpartition('/')[2]} {state}{why}"
                box = _head(row) if pd.isna(row.body_x) else row[BODY].to_numpy(float)
                labelled[row.viewer_id] = text, box / scale, _COLOURS[str(state)]
                if pd.notna(row.body_x) or not faces.seen[faces.viewer_id == row.viewer_id].any():
                    drawing.box(bgr, box / scale, _COLOURS[str(state)])
        for _, row in faces[faces.seen].iterrows():
            xywh = row[BOX].to_numpy(float) / scale
            key = row.viewer_id if row.viewer_id in labelled else row.track_id
            colour = labelled.setdefault(key, ("no viewer", xywh, _GREY))[2]
            drawing.face(bgr, xywh, row[POSE].to_numpy(float), colour)
        for text, (left, top, _, _), colour in labelled.values():
            drawing.label(bgr, text, left, top - 2, colour)

    def _blur(self, bgr: np.ndarray, t_s: float, scale: float) -> None:
        """Cover every head that may be there: too much is better than one face too few."""
        faces, bodies, seconds = (
            _around(rows, t_s, BLUR_AROUND_S) for rows in (self.faces, self.bodies, self.seconds)
        )
        heads = [*faces[BOX].to_numpy(float), *bodies[HEAD].to_numpy(float)]
        areas = [drawing.around_head(xywh) for xywh in heads]
        # Where a body's head was not found, it may be anywhere in the body.
        headless = bodies.head_confidence < LINKING.sure_head_confidence
        areas += list(bodies[headless & (bodies.confidence >= LINKING.firm_confidence)][BOX].values)
        for _, own in seconds.groupby("viewer_id"):  # a head moves on between two searches
            areas.append(boxes.hull([drawing.around_head(_head(row)) for _, row in own.iterrows()]))
        areas += self._moving_blocks(t_s, np.array(bgr.shape[1::-1]) * scale, seconds)
        for xywh in areas:
            drawing.blur(bgr, xywh / scale)

    def _moving_blocks(
        self, t_s: float, size: np.ndarray, seconds: pd.DataFrame
    ) -> list[np.ndarray]:
        """Whatever moves outside the viewers' bodies may be someone who is not yet found."""
        block = size / ACTIVITY_SHAPE[::-1]
        searches = self.searches[self.searches.t_s >= t_s].activity[:1]
        active = [np.flatnonzero(blocks >= PRESENCE.min_activity) for blocks in searches]
        rows, columns = np.divmod(np.concatenate([np.empty(0, int), *active]), ACTIVITY_SHAPE[1])
        found = np.column_stack([columns, rows, np.ones((len(rows), 2))]) * np.tile(block, 2)
        known = seconds[BODY].dropna().to_numpy(float)
        return list(found[boxes.overlap(found, known).sum(axis=1) == 0])


def _head(second: pd.Series) -> np.ndarray:
    return boxes.from_centres(second[["x", "y"]].to_numpy(float), np.full(2, second.head_px))

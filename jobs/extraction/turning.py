"""Turn all the files of a session the same way up, since one short file may show no face."""

from collections import Counter, defaultdict

from hpe.jobs.store.catalogue import Entries
from hpe.schemas.camera import MAX_DISSENT


def turns_to_redo(entries: Entries) -> dict[str, int]:
    """Return the turn for each recording that the rest of its session overrules."""
    unstated = defaultdict(list)
    for entry in entries.values():
        if entry.outcome.rotation_deg is not None and entry.described.stated_rotation_deg is None:
            unstated[entry.described.session_id].append(entry)
    turns = {}
    for parts in (parts for parts in unstated.values() if len(parts) > 1):
        seconds: Counter[int] = Counter()
        for outcome in (part.outcome for part in parts if part.outcome.faces_upright):
            seconds[outcome.rotation_deg or 0] += round(outcome.duration_s)
        best = max(seconds, key=seconds.__getitem__, default=0)
        if best % 180 and seconds[0] > MAX_DISSENT * seconds[best]:
            best = 0
        for part in parts:
            own = part.outcome.rotation_deg or 0
            # A file whose own faces say it is upside down from the rest keeps its turn: the camera
            # was moved. One whose faces are sideways does not, since people may be lying down.
            if own != best and (not part.outcome.faces_upright or (own - best) % 180):
                turns[part.described.recording_id] = best
    return turns

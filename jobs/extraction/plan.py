"""Compare what a run was given with what the store has, without opening a known video."""

from dataclasses import dataclass, field, replace

from hpe.jobs import locations
from hpe.jobs.extraction.task import Recipe, Task, Windows, content_digest
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.inputs.recordings import Listed
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.writing import Held
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Settings
from hpe.schemas.states import Status

RUNS_AFTER_A_FAULT = 2
"""A crash or a hang may be the machine's doing, so this many later runs try the video again."""


@dataclass
class Intake:
    """The catalogue as it will be with this run's recordings in it."""

    entries: Catalogue
    listed: dict[str, Listed] = field(default_factory=dict)
    forgotten: int = 0


def _content(item: Listed) -> str | None:
    filesystem, path = locations.resolve(item.location)
    try:
        with filesystem.open(path, "rb", block_size=1 << 16) as file:
            return content_digest(file)
    except OSError:
        return None


def take_in(listed: list[Listed], store: Held, today: str, problems: Problems) -> Intake:
    intake = Intake(dict(store.entries))
    by_source = {entry.source: entry for entry in store.entries.values()}
    for item in listed:
        name = item.described.recording_id
        twin = by_source.get(item.source)
        if twin and name not in store.entries:
            name = _known_name(item, twin, problems)
        known = store.entries.get(name)
        described = item.described
        if known and not item.from_manifest:  # a folder says nothing of homes, so it erases nothing
            dated = described if described.start_time else known.described
            described = replace(
                known.described, start_time=dated.start_time, local_date=dated.local_date
            )
        elif name != described.recording_id:
            described = replace(described, recording_id=name)
        if store.forgotten.covers(described, item.source) or _is_forgotten_copy(item, known, store):
            intake.forgotten += 1
            continue
        entry = Entry(source=item.source, intake_date=today, described=described)
        if known:
            entry = replace(known, source=item.source, described=described)
            if known.source != item.source:
                _follow_move(item, known, entry, problems)
        intake.entries[name], intake.listed[name] = entry, item
    return intake


def _is_forgotten_copy(item: Listed, known: Entry | None, store: Held) -> bool:
    """Footage that comes back renamed, and with no home stated, is known by its content."""
    if known or item.described.household_stated or not store.forgotten.marks:
        return False
    return store.forgotten.has("content", _content(item) or "")


def _known_name(item: Listed, twin: Entry, problems: Problems) -> str:
    """The same file, reached by another way in, must not be counted twice."""
    known_name = twin.described.recording_id
    if not item.described.id_stated:
        return known_name
    if not twin.described.id_stated:
        problems.add(
            f"{item.source} is already in the store as {known_name!r}, and would be counted twice "
            f"as {item.described.recording_id!r}. Give it that recording_id, or use a new store.",
            kind="Renamed recordings",
        )
    return item.described.recording_id


def _follow_move(item: Listed, known: Entry, entry: Entry, problems: Problems) -> None:
    if not known.outcome.has_rows:  # there is nothing to write over
        entry.outcome = replace(known.outcome, status=Status.PENDING)
    elif item.fingerprint is None:
        entry.source = known.source
    elif _content(item) == known.outcome.content:
        entry.outcome = replace(known.outcome, fingerprint=item.fingerprint)
    else:
        problems.add(
            f"The recording {item.described.recording_id!r} is in the store from {known.source}, "
            f"and {item.source} is another video. Give it a recording_id of its own in a manifest, "
            "or run on the folder that holds both, so that their ids differ.",
            kind="Recording ids that are taken",
        )


def _covered(needed: Windows, decoded: Windows, duration_s: float) -> bool:
    if decoded is None or needed is None:
        return decoded is None
    return all(
        any(low <= start and min(end, duration_s) <= high for low, high in decoded)
        for start, end in needed
        if start < duration_s
    )


def _why(
    item: Listed, entry: Entry, recipe: Recipe, needed: Windows, retry_failed: bool
) -> str | None:
    outcome = entry.outcome
    if outcome.status == Status.PENDING:
        return "it was interrupted" if outcome.settings else "it is new"
    if item.fingerprint is None:  # footage is often deleted once it has been measured
        return None
    if item.fingerprint != outcome.fingerprint:
        return "the file changed"
    if difference := recipe.difference(outcome):
        return difference
    if outcome.status == Status.FAILED:
        return "it failed before" if outcome.retries_left or retry_failed else None
    if not _covered(needed, outcome.windows, outcome.duration_s):
        return "stretches that were skipped are needed"
    return None


def merged(windows: list[list[float]]) -> list[list[float]]:
    result: list[list[float]] = []
    for start, end in sorted(windows):
        if result and start <= result[-1][1]:
            result[-1][1] = max(result[-1][1], end)
        else:
            result.append([start, end])
    return result


def tasks(
    intake: Intake, store: str, recipe: Recipe, settings: Settings, needed: dict[str, Windows]
) -> list[Task]:
    """Return the work, the largest files first, so that the night does not end on a long one."""
    work = []
    for name, item in intake.listed.items():
        entry, windows = intake.entries[name], needed.get(name)
        why = _why(item, entry, recipe, windows, settings.job.retry_failed)
        if why:
            if windows is not None and entry.outcome.windows:
                windows = merged(windows + entry.outcome.windows)
            again = why == "it failed before"
            retries_left = max(0, entry.outcome.retries_left - 1) if again else RUNS_AFTER_A_FAULT
            work.append(
                Task(
                    store=store,
                    location=item.location,
                    recording_id=name,
                    intake_date=entry.intake_date,
                    size=item.size,
                    fingerprint=item.fingerprint,
                    settings=settings.extraction,
                    recipe=recipe,
                    windows=windows,
                    why=why,
                    retries_left=retries_left,
                )
            )
    return sorted(work, key=lambda task: -task.size)

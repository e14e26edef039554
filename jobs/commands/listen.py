"""Find the creatives in some recordings, without a store and without decoding any picture."""

import tempfile
from dataclasses import dataclass

import pandas as pd

from hpe.cluster.pool import Pool
from hpe.jobs import notices
from hpe.jobs.inputs import run_inputs
from hpe.jobs.inputs.listed import Listed
from hpe.jobs.inputs.sheet import Problems
from hpe.jobs.locations import Location
from hpe.jobs.schedule import layout
from hpe.jobs.stages.listen import install_library, prepare_library, results
from hpe.jobs.stages.tasks import ListeningTask, raise_any
from hpe.jobs.store.configuration import SettingsLike, settings_of
from hpe.jobs.store.creatives import Creatives
from hpe.jobs.store.files import Files
from hpe.schemas.errors import InputError
from hpe.schemas.observations import Hearing
from hpe.schemas.rows import Entry
from hpe.schemas.settings import Settings

COLUMNS = ["recording_id", "ad_id", "start", "duration", "heard_s"]


@dataclass(frozen=True)
class Airings:
    heard: pd.DataFrame
    """An ad log with `COLUMNS`. An ad that spans two files is under the first."""
    ambiguous: pd.DataFrame
    """The same, where the part heard fits several creatives. `ad_id` is a tuple of them."""
    without_sound: list[str]
    failed: dict[str, str]


def listen(
    recordings: Location, *, creatives: Location, settings: SettingsLike = None, **changes: object
) -> Airings:
    chosen = settings_of(settings, changes)
    if chosen.job.scheduler:
        raise InputError("`listen` runs on this machine. On a cluster, use `extract --creatives`.")
    inputs = run_inputs.read(recordings, None, None, chosen.inputs, creatives=creatives)
    assert inputs.listing and inputs.creatives
    listed = {item.described.recording_id: item for item in inputs.listing.recordings}
    undated = {name: files.start_problem for name, files in listed.items() if files.start_problem}
    listed = {name: item for name, item in listed.items() if name not in undated}
    entries = {
        name: Entry(source=item.source, intake_date="", described=item.described)
        for name, item in listed.items()
    }
    problems = Problems()
    layout.check_agreement(entries.values(), problems)
    problems.raise_any()
    failed, without_sound = inputs.listing.unreadable | undated, []
    with tempfile.TemporaryDirectory(prefix="hpe-") as scratch, Pool(chosen.job) as pool:
        files = Files(scratch)
        prepared = prepare_library(inputs.creatives, files, chosen.job, pool)
        known = Creatives(files)
        install_library(prepared, files, known, chosen.job, pool)
        notices.of_creatives(inputs.creatives, known.register)
        tasks = (_task(item, files, known.register.library, chosen) for item in listed.values())
        program_faults: list[str] = []
        for name, result in results(tasks, known.register, chosen.job, pool, program_faults):
            if isinstance(result, Hearing) and not result.error:
                entries[name] = entries[name].as_heard(result)
                without_sound += [name] * (not result.duration_s)
            else:
                failed[name] = result if isinstance(result, str) else str(result.error)
    raise_any(program_faults)
    every = pd.DataFrame(
        [row for session in layout.sessions(entries.values()) for row in _rows(session)],
        columns=COLUMNS,
    )
    is_clear = every.ad_id.map(len) == 1
    heard = every[is_clear].reset_index(drop=True)
    return Airings(
        heard.assign(ad_id=pd.Series([ad_ids[0] for ad_ids in heard.ad_id], dtype="str")),
        every[~is_clear].reset_index(drop=True),
        sorted(without_sound),
        dict(sorted(failed.items())),
    )


def _task(item: Listed, files: Files, name: str, settings: Settings) -> ListeningTask:
    return ListeningTask(
        store=files.location,
        location=item.location,
        recording_id=item.described.recording_id,
        size=item.size,
        fingerprint=item.fingerprint,
        library=name,
        max_gap_s=settings.extraction.max_gap_s,
        earlier={},
    )


def _rows(session: layout.Session) -> list[tuple[str, tuple[str, ...], float, float, float]]:
    rows = []
    for heard in session.sound.heard if session.sound else ():
        begun = [
            recording
            for recording in session.recordings
            if recording.extraction and recording.offset_s <= heard.from_s
        ]
        recording, guess = (begun or session.recordings)[-1 if begun else 0], heard.guesses[0]
        # A run subtracts the manifest's clock offset from a log's times.
        start_s = guess.start_s - recording.offset_s + recording.clock_offset_s
        ad_ids = tuple(guess.ad_id for guess in heard.guesses)
        times = round(start_s, 3) + 0.0, guess.duration_s, round(heard.heard_s, 2)
        rows.append((recording.recording_id, ad_ids, *times))
    return rows

"""Build a store of many nights of the generated panel in minutes.

Every night's catalogue and ad log go through the job's own code. So do the derived rows of the
first cycle of the schedule. Only the workers' part is replaced there, by rows that were derived
once for each kind of session. Each later night takes hard links to the derived files of the night
at its place in the cycle. The job's own code then makes every month's tallies.
"""

import os
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import generated_panel as panel
from hpe.cluster.isolation import Call
from hpe.jobs import opening, planning
from hpe.jobs.inputs import run_inputs
from hpe.jobs.schedule import log_changes
from hpe.jobs.stages import aggregate
from hpe.jobs.store.files import Files
from hpe.jobs.store.writing import StoreWriter
from hpe.schemas import paths, tables
from hpe.schemas.rows import Description, Entry, Outcome
from hpe.schemas.settings import Settings


class _RepeatingPool:
    """Runs calls in this process, and derives each kind of session only once."""

    def __init__(self) -> None:
        self._derived: dict[int, dict[str, pa.Table]] = {}

    def map(self, name: str, calls: Iterable[Call], ordered: bool = False) -> Iterator[Any]:
        for index, call in enumerate(calls):
            module, function = call.function.split(":")
            run = getattr(import_module(module), function)
            if name != "aggregate":
                yield index, run(*call.arguments)
                continue
            _, session, logged, *_ = call.arguments
            kind = panel.kind_of(session.session_id)
            if kind not in self._derived:
                self._derived[kind] = run(*call.arguments)
            yield index, _relabelled(self._derived[kind], session, logged)


def _relabelled(rows: dict[str, pa.Table], session: Any, logged: Any) -> dict[str, pa.Table]:
    """Give one session's derived rows another's ids, weight and ads."""
    name, airings = session.session_id, rows["airings"]["airing_id"].combine_chunks()
    single = {"session_id": name, "recording_id": name, "weight": session.weight}
    single |= {"household_id": session.household_id}
    by_airing = {c: pa.array(logged[c], pa.string()) for c in ("ad_id", "brand", "spot_id")}
    by_airing["airing_id"] = pa.array([paths.digest(name, n) for n in range(len(airings))])
    relabelled = {}
    for table_name, table in rows.items():
        own = dict(zip(table.column_names, table.columns, strict=True))
        own |= {c: pa.repeat(value, len(table)) for c, value in single.items() if c in own}
        if "airing_id" in own:
            which = pc.index_in(table["airing_id"], airings)
            own |= {c: values.take(which) for c, values in by_airing.items() if c in own}
        relabelled[table_name] = pa.table(own, schema=table.schema)
    return relabelled


class History:
    def __init__(self, folder: Path, homes: int) -> None:
        self.store, self._folder = folder / "store", folder
        self._homes = homes
        self._recipe, self._pool = planning.recipe_of(Settings()), _RepeatingPool()
        self._templates = Files(folder / "templates")
        self._sizes: list[dict[str, int | None]] = [{} for _ in range(panel.KINDS_OF_SESSION)]
        for kind, sizes in enumerate(self._sizes):
            for name, rows in panel.observed(kind).items():
                self._templates.write_table(f"{name}{kind}", rows)
                sizes[name] = self._templates.size(f"{name}{kind}")

    def add_aggregated(self, nights: range) -> None:
        with opening.locked(Files(self.store)) as writer:
            for night in nights:
                self._take_in(writer, night)
            aggregate.update(writer, Settings(), self._pool)  # type: ignore[arg-type]

    def add_repeated(self, nights: range) -> None:
        """Call once a whole cycle is there. The tallies are left to `hpe aggregate`."""
        with opening.locked(Files(self.store)) as writer:
            for night in nights:
                self._take_in(writer, night)
                self._repeat(writer, night % panel.CYCLE, night)
            writer.index.stale_dates.clear()
            writer.mark_stale()

    def _take_in(self, writer: StoreWriter, night: int) -> None:
        state, date, rng = writer.state, panel.date_of(night), np.random.default_rng(night)
        for table in panel.observed(0):
            (self.store / table / f"date={date}").mkdir(parents=True)
        for row in panel.manifest(night, self._homes).to_dict("records"):
            name = row["path"].removesuffix(".mp4")
            kind = panel.kind_of(name)
            described = Description(
                recording_id=name,
                session_id=name,
                household_stated=True,
                start_time=panel.start_of(night),
                local_date=date,
                segments={"region": row["region"]},
                **{column: row[column] for column in ("household_id", "channel", "weight")},
            )
            outcome = Outcome(
                status="ok",
                settings=self._recipe.settings,
                models=self._recipe.models,
                fingerprint=f"{rng.integers(10**8, 10**9)}:{night}",
                content=rng.bytes(16).hex(),
                opening=rng.bytes(16).hex(),
                stored_bytes=self._sizes[kind],
            )
            writer.entries[name] = Entry(
                source=f"{self._folder}/{row['path']}",
                intake_date=date,
                described=described,
                outcome=panel.extracted(outcome),
            )
            for table in outcome.stored_bytes:
                path = paths.of_recording(table, date, name)
                os.link(self._templates.path(f"{table}{kind}"), writer.files.path(path))
        state.catalogue.stage()
        state.catalogue.table.write_rows()
        state.catalogue.unload()
        state.index.unpublished_dates.add(date)
        log = self._folder / "ads.csv"
        panel.ad_log(night).to_csv(log, index=False)
        ads = run_inputs.read(None, log, None, Settings().inputs).ads
        assert ads is not None
        log_changes.add_ads(state, ads.rows, date)

    def _repeat(self, writer: StoreWriter, original_night: int, night: int) -> None:
        files, source, date = writer.files, panel.date_of(original_night), panel.date_of(night)
        original = writer.index.derived[source]
        writer.index.derived[date] = original.model_copy()
        for name in tables.BY_DATE:
            (self.store / name / f"date={date}").mkdir()
            os.link(*(files.path(paths.of_date(name, own)) for own in (source, date)))
        writer.state.fingerprints.put(date, writer.state.fingerprints.read(source))

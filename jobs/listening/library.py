"""Have new and changed creatives printed, and put the prints where workers find them."""

from dataclasses import dataclass
from typing import Any

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import faults, progress
from hpe.jobs.inputs.creatives import CreativeFile, CreativeFolder
from hpe.jobs.inputs.problems import Problems
from hpe.jobs.store.creatives import Creatives, Labels, Printed, Register
from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import StoreError
from hpe.schemas.settings import Job
from hpe.sound import parameters

WORKER = "hpe.jobs.listening.worker"
CREATIVES_A_CALL = 20
LIBRARY_MB_A_SECOND = 0.008
"""What a second of a creative takes in a worker's memory."""


@dataclass(frozen=True)
class Prepared:
    """Nothing of it is in the store yet."""

    printed: dict[str, Printed]
    labels: dict[str, Labels]
    new_prints: dict[str, bytes]
    """By key."""

    def register(self, old: Register) -> Register:
        sounds = [(ad_id, own.key, own.duration_s) for ad_id, own in self.printed.items()]
        library = paths.digest(parameters.digest(), sounds)
        return Register(
            library=library,
            printed=self.printed,
            duplicates=old.duplicates if library == old.library else None,
            labels={ad_id: {} for ad_id in self.printed} | old.labels | self.labels,
        )


def prepare(folder: CreativeFolder, files: Files, job: Job, pool: Pool) -> Prepared:
    """Refuse the run if a creative could never be found."""
    old, stored = Creatives(files).register, files.sizes(paths.PRINTS)
    known = {p.made_from: p for p in old.printed.values() if stored.get(paths.of_print(p.key))}
    new_prints, problems = {}, Problems()
    unknown = [file for file in folder.files if _made_from(file) not in known]
    for file, result in _print_all(unknown, job, pool):
        if isinstance(result, str):
            problems.add(f"The creative {file.source}: {result}", kind="Creatives")
        else:
            key, duration_s, new_prints[result[0]] = result
            made_from = _made_from(file)
            known[made_from] = Printed(made_from=made_from, key=key, duration_s=duration_s)
    problems.raise_any()
    printed = {file.ad_id: known[_made_from(file)] for file in folder.files}
    return Prepared(printed, folder.labels, new_prints)


def _made_from(file: CreativeFile) -> str:
    return paths.digest(file.source, file.fingerprint, parameters.printing_digest())


def _print_all(files: list[CreativeFile], job: Job, pool: Pool) -> list[tuple[CreativeFile, Any]]:
    if not files:
        return []
    limits = Limits(stall_s=job.stall_s, memory_mb=job.memory_mb)
    groups = [files[n : n + CREATIVES_A_CALL] for n in range(0, len(files), CREATIVES_A_CALL)]
    done: list[tuple[CreativeFile, Any]] = []
    with progress.showing("Reading creatives", len(groups), len(files)) as advance:
        while groups:
            calls = (Call(f"{WORKER}:print_all", (group,), limits) for group in groups)
            suspects: list[CreativeFile] = []
            for index, result in pool.map("print", calls):
                group = groups[index]
                if not isinstance(result, Fault):
                    done += zip(group, result, strict=True)
                    advance(len(group))
                elif len(group) > 1:  # one of them is to blame, so each is tried alone
                    suspects += group
                else:
                    done.append((group[0], f"Decoding it failed. {_cause_of(result)}"))
            groups = [[file] for file in suspects]
    return sorted(done, key=lambda pair: pair[0].ad_id)


def _cause_of(fault: Fault) -> str:
    """Nothing can be listened to without the creatives, so hpe's own fault stops the run."""
    cause = faults.cause_of(fault, StoreError, OSError)
    if faults.is_the_programs(fault):
        faults.raise_any([cause])
    return cause


def limits_for(register: Register, job: Job, size: int = 0) -> Limits:
    library_mb = LIBRARY_MB_A_SECOND * sum(own.duration_s for own in register.printed.values())
    return Limits(
        deadline_s=job.stall_s + job.deadline_s_per_mb * max(size / 1e6, 10),
        stall_s=job.stall_s,
        memory_mb=job.memory_mb + library_mb + size / 1e7,
    )


def install(prepared: Prepared, files: Files, creatives: Creatives, job: Job, pool: Pool) -> None:
    while prepared.new_prints:
        key, content = prepared.new_prints.popitem()
        files.write_bytes(paths.of_print(key), content)
    register = prepared.register(creatives.register)
    creatives.save(register)
    if register.duplicates is None:
        arguments = files.location, register.library
        call = Call(f"{WORKER}:duplicates", arguments, limits_for(register, job))
        ((_, pairs),) = pool.map("compare", [call])
        if isinstance(pairs, Fault):
            raise StoreError(f"The creatives cannot be loaded. {_cause_of(pairs)}")
        creatives.save(register.model_copy(update={"duplicates": pairs}))

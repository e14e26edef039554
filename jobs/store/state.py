"""What a store knows of its recordings and logs. Nothing here writes to it."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from hpe.jobs.store import format as store_format
from hpe.jobs.store import format_1
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.creatives import Creatives
from hpe.jobs.store.files import Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.logs import Logs, put_ads, put_tuning
from hpe.jobs.store.partitions import PartitionedTable
from hpe.schemas import paths, rows, tables
from hpe.schemas.arrow import as_frame
from hpe.schemas.errors import LostFileError, StoreError
from hpe.schemas.index import DerivedDate, Index

T = TypeVar("T")


class State:
    """Changes stay in memory until a `StoreWriter` commits them."""

    def __init__(self, files: Files) -> None:
        self.files = files
        self.format_version = store_format.version(files)
        self.index = index = Index() if self.format_version == 1 else _read_index(files)
        self.committed_files = index.versioned_files()
        self.catalogue = Catalogue(PartitionedTable(files, index, "catalogue", rows.CATALOGUE))
        self.ad_log = PartitionedTable(files, index, "ad_log", rows.AD_LOG)
        self.tuning_log = PartitionedTable(files, index, "tuning_log", rows.TUNING_LOG)
        self.fingerprints = PartitionedTable(files, index, "fingerprints", rows.FINGERPRINTS)
        self.forgotten = Forgotten.load(files)
        self.creatives = Creatives(files)
        if self.format_version == 1:
            self._convert_format_1()

    @property
    def tables(self) -> list[PartitionedTable]:
        logs = self.ad_log, self.tuning_log
        return [self.catalogue.table, *logs, self.fingerprints]

    @property
    def dates(self) -> set[str]:
        """Every date that has a session, a row of an ad log or derived rows."""
        return {*self.catalogue.dates, *self.ad_log.partitions, *self.index.derived}

    @property
    def log_columns(self) -> list[str]:
        """The ad logs' own columns, over all dates. `airings` has them after its declared ones."""
        return sorted({name for own in self.ad_log.partitions.values() for name in own.segments})

    def logs(self, ad_dates: Iterable[str], tuning_dates: Iterable[str] = ()) -> Logs:
        ads, tuning = self.ad_log.read(*ad_dates), self.tuning_log.read(*tuning_dates)
        return Logs(as_frame(ads), as_frame(tuning), self.index.channel_aliases)

    def _convert_format_1(self) -> None:
        """Readers use the result as it is. The first writer commits it, which is the upgrade."""
        entries, index = format_1.entries(self.files), self.index
        self.catalogue.entries.update(entries)
        self.catalogue.stage()
        logs = format_1.logs(self.files).dated(entries)
        put_ads(self.ad_log, logs.ads, replacing=())
        put_tuning(self.tuning_log, logs.tuning, replacing=())
        index.last_log = int(logs.ads.log.max()) if len(logs.ads) else 0
        index.derived = {date: DerivedDate() for date in format_1.derived_dates(self.files)}
        index.stale_dates, index.unpublished_dates = self.dates, set(self.catalogue.dates)
        index.is_forgetting = bool(self.forgotten.digests)
        index.obsolete_files = list(format_1.FILES)


def read_unlocked(files: Files, read: Callable[[State], T]) -> T:
    """Start again if a run commits meanwhile, and removes a version that `read` still needed."""
    while True:
        state = State(files)
        try:
            return read(state)
        except LostFileError:
            if State(files).committed_files == state.committed_files:
                raise


def _read_index(files: Files) -> Index:
    lost = f"{files.name} has lost {paths.INDEX}. Restore its _state folder."
    try:
        return Index.model_validate_json(files.read_bytes(paths.INDEX))
    except ValueError as error:
        raise StoreError(lost) from error
    except FileNotFoundError:
        # Going on would take every recording for gone, and empty the derived tables.
        if {f"recordings/{n}" for n in files.names("recordings")} - {
            paths.placeholder("recordings")
        }:
            raise StoreError(lost) from None
    return Index(columns={name: schema.names for name, schema in tables.ALL.items()})

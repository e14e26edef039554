"""A store's index: which version of each state file is current, and what is left to do.

State files are never changed in place. A run writes new versions and then replaces the index, so
any number of them change together or not at all.
"""

import datetime
import uuid

from pydantic import BaseModel

from hpe.schemas import paths

Period = tuple[float, float]
"""From and to, in seconds since 1970."""
REPORT_DAYS = 28


def new_version() -> str:
    return uuid.uuid4().hex[:12]


class Partition(BaseModel):
    """One date of a state table, with what a run needs to know without opening it."""

    path: str = ""
    period: Period | None = None
    """The wall-clock time that its rows bear on."""
    lacks_zones: bool = True
    """Whether some of its times may have been stored without their time zone."""
    delay_hours: list[int] = [0]
    """Of a tuning log: each delay that it has, rounded down."""
    segments: list[str] = []
    """Of the catalogue or the ad log: the inputs' own columns."""
    logs: dict[str, int] = {}
    """Of a log: how many rows it has from each path."""
    channels: list[str] = []
    """Of the ad log: those for which it has ads."""
    currencies: list[str] = []
    weights: tuple[float, float] = (1, 1)
    """Of the catalogue: the least above zero, and the greatest."""
    recipes: list[tuple[str, str, int]] = []
    """Of the catalogue: settings, models, and how many recordings were extracted with them."""
    tables: list[str] = []
    """Of the catalogue: the per-recording tables in which it has files."""


class TableFiles(BaseModel):
    partitions: dict[str, Partition] = {}
    """By date."""
    keys: dict[str, str] = {}
    """By month, the file that says on which dates each key occurs."""


class DerivedDate(BaseModel):
    sizes: dict[str, int] = {}
    """Of its file in each derived table. Empty while those are being rewritten."""
    version: str = ""
    """Changes whenever its rows do."""
    labels_version: str = ""
    """Changes when only the ads' labels do."""


class AdTables(BaseModel):
    """The files of `ad_metrics` and `ad_seconds`."""

    made_from: str
    sizes: dict[str, int]


Shares = dict[str, dict[str, float]]
"""By a manifest's column, and then by its value."""


class Targets(BaseModel):
    shares: Shares = {}
    factors: Shares = {}
    """What weighted the whole panel to them, when they were given."""


class Index(BaseModel):
    tables: dict[str, TableFiles] = {}
    last_log: int = 0
    """Each log gets the next number."""
    channel_aliases: dict[str, str] = {}
    """The setting of that name, which everything that reads the logs needs."""
    timezone: str | None = None
    """Also a setting. It gives the local time of starts that were stored without their zone."""
    columns: dict[str, list[str]] = {}
    """The columns that every file of a table is known to have."""
    unpublished_dates: set[str] = set()
    """Whose file in `recordings` is older than the catalogue."""
    stale_dates: set[str] = set()
    """Whose derived rows may be older than the catalogue or the logs."""
    retry_dates: set[str] = set()
    """On which a session could not be aggregated."""
    has_stopped_listening: bool = False
    targets: Targets = Targets()
    drawn_zones: dict[str, str] = {}
    """By home, those from `hpe review` that the derived rows allow for."""
    aggregated_with: str = ""
    """A digest of the rules and settings behind the derived tables."""
    derived: dict[str, DerivedDate] = {}
    labelled_with: str = ""
    """A digest of the creatives' labels, as every date's `airings` has them."""
    tallies: set[str] = set()
    """Their files."""
    ad_tables: AdTables | None = None
    audited_until: str = ""
    """The last date whose files were checked. The next aggregation goes on from there."""
    is_forgetting: bool = False
    """Set until a household's recordings and log rows are all gone."""
    obsolete_files: list[str] = []
    """Those of an earlier format, until they have been removed."""

    def versioned_files(self) -> set[str]:
        """Return the path of each current file. Any other in their folders can be removed."""
        found = set()
        for table in self.tables.values():
            found |= {partition.path for partition in table.partitions.values()}
            found |= set(table.keys.values())
        return found | self.tallies

    def tally_paths(self, name: str, definition: str) -> dict[str, str]:
        """Return, by month, the file that has this tally of the month's present rows, once made."""
        months: dict[str, list[str]] = {}
        for date, derived in sorted(self.derived.items()):
            labels = derived.labels_version if name == "labels" else ""
            months.setdefault(date[:7], [definition]).append(f"{date} {derived.version} {labels}")
        return {
            month: paths.tally(name, month, paths.digest(of_month))
            for month, of_month in months.items()
        }

    def recent_dates(self) -> list[str]:
        """Return the dates of the nightly report. A log may run ahead of the recordings."""
        recorded = self.tables.get("catalogue", TableFiles()).partitions.keys() & self.derived
        if not (last := max(recorded or self.derived, default=None)):
            return []
        first = datetime.date.fromisoformat(last) - datetime.timedelta(days=REPORT_DAYS - 1)
        return sorted(date for date in self.derived if date >= first.isoformat())

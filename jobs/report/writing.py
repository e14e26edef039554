"""Write the report's files."""

import contextlib

from hpe.jobs import locations
from hpe.jobs.locations import Location
from hpe.jobs.report import exports, page
from hpe.jobs.report.analysis import Day, analyse
from hpe.jobs.store import lock
from hpe.jobs.store.files import Files
from hpe.jobs.store.reading import Store
from hpe.schemas import paths


def report(
    store: Location, *, since: Day = None, until: Day = None, out: Location | None = None
) -> str:
    """Write the page, the workbook and the CSV files, and return where the page is.

    `out` is a folder, or a name ending in `.html`; by default they go into the store.
    """
    opened = Store(store)
    target, name = opened.files, paths.REPORT
    if out is not None:
        folder = locations.absolute(out)
        if folder.lower().endswith(".html"):
            folder, _, name = folder.rpartition("/")
        target = Files(folder or "/", drafts="")
    with lock.exclusive(target) if out is None else contextlib.nullcontext():
        write(opened, target, name, since, until)
    return locations.redacted(f"{target.location}/{name}")


def write(
    store: Store, target: Files, name: str = paths.REPORT, since: Day = None, until: Day = None
) -> None:
    analysis = analyse(store, since=since, until=until)
    html = page.render(store, analysis, store.files.read_json(paths.NOTE))
    sheets = exports.tables(analysis)
    stem = name.rpartition(".")[0]
    folder = paths.EXPORTS if name == paths.REPORT else f"{stem}-{paths.EXPORTS}"
    for sheet, table in sheets.items():
        with target.replacing(f"{folder}/{sheet}.csv") as draft:
            exports.write_csv(table, draft)
    with target.replacing(f"{stem}.xlsx") as draft:
        exports.write_workbook(sheets, draft)
    target.write_bytes(name, html.encode())

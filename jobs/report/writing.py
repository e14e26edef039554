"""Write the report's files, and erase those that lie inside a store."""

import contextlib
import io
import logging
import posixpath
import zipfile
from collections.abc import Sequence
from dataclasses import replace

from hpe.jobs import locations
from hpe.jobs.locations import Location
from hpe.jobs.report import exports, page, text
from hpe.jobs.report.analysis import analyse, require_unchanged
from hpe.jobs.report.exports import CHART_MARK, DECK_MARK, PAGE_MARK, SHEET_MARK
from hpe.jobs.report.selection import Day, Names, Where
from hpe.jobs.report.view import View
from hpe.jobs.store.creatives import Creatives
from hpe.jobs.store.files import DRAFT_PREFIX, Files
from hpe.jobs.store.forgotten import Forgotten
from hpe.jobs.store.reading import Store
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths, tables
from hpe.schemas.errors import InputError, OutageError, StoreError
from hpe.schemas.index import REPORT_DAYS

_INDEX_BYTES = 65_536
"""An MP4's comment lies at the very end of its index, and that at the end of the file."""

log = logging.getLogger("hpe")

MAX_ADS_WITH_PICTURES = 24
"""So many get their frames and a chart file, each of which takes a while to make."""
_OTHER_DOCUMENTS = (".pdf", ".ppt", ".doc", ".docx", ".xlsx", ".csv", ".png", ".svg")


def overlay_mark(recording_id: str) -> str:
    return f"hpe overlay {paths.digest(recording_id)}"


def _has_part(content: bytes, part: str, mark: str) -> bool:
    """Workbooks and decks are zip files."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as document:
            return mark.encode() in document.read(part)
    except (zipfile.BadZipFile, KeyError):
        return False


def _is_chart(files: Files, path: str) -> bool:
    with contextlib.suppress(FileNotFoundError):  # another report may be replacing them too
        is_picture = path.lower().endswith((".png", ".svg"))
        return is_picture and CHART_MARK.encode() in files.read_bytes(path)
    return False


def erase_charts(files: Files, folder: str) -> None:
    """Remove the charts that a report wrote there, and nothing else."""
    for path in (f"{folder}/{name}" for name in files.names(folder)):
        if _is_chart(files, path):
            files.remove(path)
    files.remove_if_empty(folder)


def _is_part_of_a_report(files: Files, path: str) -> bool:
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name.lower())
    if suffix == ".csv":
        return folder.endswith(paths.EXPORTS) and stem in exports.NAMES
    if suffix in (".html", ".htm"):
        return PAGE_MARK.encode() in files.read_bytes(path)
    if suffix == ".xlsx":
        return _has_part(files.read_bytes(path), "xl/workbook.xml", SHEET_MARK)
    if suffix == ".pptx":
        return _has_part(files.read_bytes(path), "docProps/core.xml", DECK_MARK)
    return name.startswith(DRAFT_PREFIX) or _is_chart(files, path)


def erase(files: Files, recording_ids: list[str]) -> tuple[list[str], list[str]]:
    """Remove every report, and these recordings' overlays. Return the paths removed and left."""
    comments = [overlay_mark(name).encode() for name in recording_ids]
    removed, left = [], []
    for path, size in files.sizes("", besides={*tables.ALL, paths.STATE, paths.FORMAT}).items():
        is_video = size and path.lower().endswith(".mp4")
        index = files.read_bytes(path, max(0, size - _INDEX_BYTES)) if is_video else b""
        if any(comment in index for comment in comments) or _is_part_of_a_report(files, path):
            files.remove(path)
            removed.append(path)
        else:
            left.append(path)
    for folder in sorted({posixpath.dirname(path) for path in removed} - {""}, reverse=True):
        while folder:
            files.remove_if_empty(folder)
            folder = posixpath.dirname(folder)
    return removed, left


def report(
    store: Location,
    *,
    since: Day = None,
    until: Day = None,
    brand: Names = None,
    where: Where = None,
    by: Names = None,
    compare: Sequence[str] | None = None,
    creatives: Location | None = None,
    out: Location | None = None,
) -> str:
    """Write the page or the deck, with its workbook, CSV files and charts, and return its place.

    The selection is as for `analyse`. `creatives` is a folder of the ads' own files. `out` is a
    folder, or a name ending in `.html` or `.pptx`; by default the files go into the store.
    """
    opened = Store(store)
    # No lock is taken, so that the night is never refused. Its run clears the store's own drafts.
    target, name = (Files(store, drafts=""), paths.REPORT) if out is None else _destination(out)
    forgotten = Forgotten.load(opened.files)
    analysis = analyse(
        opened, since=since, until=until, brand=brand, where=where, by=by, compare=compare
    )
    if out is None and (conditions := analysis.about.conditions):
        # The store's own report is replaced each night by one of every advertiser.
        label = text.slug(" ".join(value for values in conditions.values() for value in values))
        folder = f"{label or 'report'}-{paths.digest(conditions)[:6]}"
        name = f"{paths.SELECTED_REPORTS}/{folder}/{name}"
    view = View(analysis)
    view.frames = (
        _frames(view, creatives, opened) if creatives else _remembered_frames(view, opened)
    )
    if creatives and not view.frames:
        log.warning("No video in the folder of creatives is named for one of the report's ads.")
    contents = _contents(view, name, with_charts=True)
    if out is None and name == paths.REPORT:  # it must not replace a night's newer one
        require_unchanged(opened, analysis.about.version)
    _publish(contents, target, name)
    if Forgotten.load(opened.files) != forgotten:
        for path in contents:
            target.remove(path)
        raise StoreError("A household was forgotten while this report was made. Make it again.")
    if (brands := analysis.ads.brand.nunique()) > 1 and "brand" not in analysis.about.conditions:
        log.warning("This report shows the ads of %d brands. For one client, give --brand.", brands)
    return locations.redacted(f"{target.location}/{name}")


def write(store: Store, target: Files) -> None:
    """Write the store's own report, of every ad in its last days."""
    analysis = analyse(store, since=min(StoreState(store.files).index.recent_dates(), default=None))
    view = View(replace(analysis, about=replace(analysis.about, recent_days=REPORT_DAYS)))
    view.frames = _remembered_frames(view, store)
    _publish(_contents(view, paths.REPORT, with_charts=False), target, paths.REPORT)


def _destination(out: Location) -> tuple[Files, str]:
    folder, name = locations.absolute(out), paths.REPORT
    if folder.lower().endswith(_OTHER_DOCUMENTS):
        raise InputError(
            f"A report cannot be written as {posixpath.basename(locations.redacted(folder))}. Give "
            "a folder, or a name that ends in .html or .pptx. For a PDF, print the page."
        )
    if folder.lower().endswith((".html", ".pptx")):
        folder, _, name = folder.rpartition("/")
    return Files(folder or "/", drafts=""), name


def _frames(view: View, creatives: Location | None, store: Store) -> dict[str, dict[int, bytes]]:
    if creatives is None:
        return {}
    from hpe.jobs.report import scenes  # no other report needs a video library

    ads = view.analysis.ads[view.analysis.ads.ad_id.isin(view.featured(MAX_ADS_WITH_PICTURES))]
    printed = Creatives(store.files).register.printed
    starts_s = [printed[ad_id].trimmed_s[0] if ad_id in printed else 0 for ad_id in ads.ad_id]
    return scenes.read(creatives, zip(ads.ad_id, starts_s, ads.duration_s, strict=True))


def _remembered_frames(view: View, store: Store) -> dict[str, dict[int, bytes]]:
    """A store may be reported on far from the folder that it was run with."""
    try:
        return _frames(view, store.settings.inputs.creatives, store)
    except (InputError, OutageError) as error:
        log.warning("The report has no frames of the ads. %s", error)
        return {}


def _chart_files(view: View) -> dict[str, bytes]:
    from hpe.jobs.report import drawing  # Matplotlib is slow to import

    every = {"ranking": view.ranking, "compared": view.overlaid, "trend": view.trend}
    featured = view.featured(MAX_ADS_WITH_PICTURES)
    for place, (ad_id, curve) in enumerate(view.curves.items(), 1):
        every |= {f"ad-{place:02}-{text.slug(ad_id)}": curve} if ad_id in featured else {}
    for place, (cut, bars) in enumerate(view.cut_charts.items(), 1):
        every[f"cut-{place:02}-{text.slug(cut)}"] = bars
    every |= {f"cost-by-{by}": bars for by, bars in view.buy_charts.items()}
    return {
        f"{name.rstrip('-')}.{kind}": content
        for name, chart in every.items()
        if chart
        for kind, content in drawing.as_files(chart).items()
    }


def _prefix(name: str) -> str:
    """Return what comes before the names of the folders that go with a page or a deck."""
    folder, own_name = posixpath.split(name)
    return (
        posixpath.join(folder, "")
        if own_name == paths.REPORT
        else f"{posixpath.splitext(name)[0]}-"
    )


def _contents(view: View, name: str, with_charts: bool) -> dict[str, bytes]:
    """Return each of the report's files by its path, the page or the deck last."""
    (stem, extension), prefix = posixpath.splitext(name), _prefix(name)
    if extension.lower() == ".pptx":
        from hpe.jobs.report import deck  # it needs an extra

        main = deck.render(view)
    else:
        main = page.render(view).encode()
    sheets, drawn = exports.tables(view), _chart_files(view) if with_charts else {}
    return {
        **{
            f"{prefix}{paths.EXPORTS}/{n}.csv": exports.as_csv(sheet) for n, sheet in sheets.items()
        },
        f"{stem}.xlsx": exports.as_workbook(sheets),
        **{f"{prefix}{paths.CHARTS}/{file}": content for file, content in drawn.items()},
        name: main,
    }


def _publish(contents: dict[str, bytes], target: Files, name: str) -> None:
    # An earlier report's charts and exports may be of another client's ads.
    erase_charts(target, _prefix(name) + paths.CHARTS)
    folder = _prefix(name) + paths.EXPORTS
    for stale in {f"{table}.csv" for table in exports.NAMES} & set(target.names(folder)):
        if f"{folder}/{stale}" not in contents:
            target.remove(f"{folder}/{stale}")
    for path, content in contents.items():
        target.write_bytes(path, content)

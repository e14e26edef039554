"""Find the reports and overlays that lie anywhere inside a store, by their content."""

import contextlib
import io
import posixpath
import zipfile

from hpe.jobs.report import exports
from hpe.jobs.report.exports import CHART_MARK, DECK_MARK, PAGE_MARK, SHEET_MARK
from hpe.jobs.store.files import DRAFT_PREFIX, Files
from hpe.schemas import paths, tables

_INDEX_BYTES = 65_536
"""An MP4's comment lies at the very end of its index, and that at the end of the file."""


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

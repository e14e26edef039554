"""Find the reports and overlays that lie anywhere inside a store, by their content."""

import io
import posixpath
import zipfile

from hpe.jobs.report import exports
from hpe.jobs.store.files import DRAFT_PREFIX, Files
from hpe.schemas import paths, tables

_PAGE_MARK = b'<section id="coverage">'
_SHEET_MARK = b'name="ad_wear_out"'
_INDEX_BYTES = 65_536
"""An MP4's comment lies at the very end of its index, and that at the end of the file."""


def overlay_mark(recording_id: str) -> str:
    return f"hpe overlay {paths.digest(recording_id)}"


def _is_workbook(content: bytes) -> bool:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as book:
            return _SHEET_MARK in book.read("xl/workbook.xml")
    except (zipfile.BadZipFile, KeyError):
        return False


def _is_part_of_a_report(files: Files, path: str) -> bool:
    folder, name = posixpath.split(path)
    stem, suffix = posixpath.splitext(name.lower())
    if suffix == ".csv":
        return folder.endswith(paths.EXPORTS) and stem in exports.NAMES
    if suffix in (".html", ".htm"):
        return _PAGE_MARK in files.read_bytes(path)
    if suffix == ".xlsx":
        return _is_workbook(files.read_bytes(path))
    return name.startswith(DRAFT_PREFIX)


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

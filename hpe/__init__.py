"""Measure whether people watch TV ads.

The names below are the public API. Each is imported on first use, so that reading a store loads
neither OpenCV nor Dask.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpe.jobs.checking import check
    from hpe.jobs.forgetting import forget
    from hpe.jobs.nightly import aggregate, extract, run
    from hpe.jobs.overlaying import overlay
    from hpe.jobs.overview import status
    from hpe.jobs.report.analysis import analyse
    from hpe.jobs.report.writing import report
    from hpe.jobs.store.reading import Store
    from hpe.jobs.summary import Summary
    from hpe.jobs.validation import validate
    from hpe.schemas.errors import HpeError
    from hpe.schemas.settings import Settings

__all__ = [
    "HpeError",
    "Settings",
    "Store",
    "Summary",
    "aggregate",
    "analyse",
    "check",
    "extract",
    "forget",
    "overlay",
    "report",
    "run",
    "status",
    "validate",
]

_MODULES = {
    "HpeError": "schemas.errors",
    "Settings": "schemas.settings",
    "Store": "jobs.store.reading",
    "Summary": "jobs.summary",
    "aggregate": "jobs.nightly",
    "analyse": "jobs.report.analysis",
    "check": "jobs.checking",
    "extract": "jobs.nightly",
    "forget": "jobs.forgetting",
    "overlay": "jobs.overlaying",
    "report": "jobs.report.writing",
    "run": "jobs.nightly",
    "status": "jobs.overview",
    "validate": "jobs.validation",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'hpe' has no attribute {name!r}")
        return getattr(import_module(f"hpe.{_MODULES[name]}"), name)

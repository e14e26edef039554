"""Measure whether people watch TV ads.

The names below are the public API. Each is imported on first use, so that reading a store loads
neither OpenCV nor Dask.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hpe.jobs.commands.check import check
    from hpe.jobs.commands.forget import forget
    from hpe.jobs.commands.listen import listen
    from hpe.jobs.commands.logs import drop_log, logs
    from hpe.jobs.commands.nightly import aggregate, extract, run
    from hpe.jobs.commands.overlay import overlay
    from hpe.jobs.commands.status import status
    from hpe.jobs.commands.validate import validate
    from hpe.jobs.report.analysis import analyse
    from hpe.jobs.report.writing import report
    from hpe.jobs.store.reading import Store
    from hpe.jobs.summary import Summary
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
    "drop_log",
    "extract",
    "forget",
    "listen",
    "logs",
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
    "aggregate": "jobs.commands.nightly",
    "analyse": "jobs.report.analysis",
    "check": "jobs.commands.check",
    "drop_log": "jobs.commands.logs",
    "extract": "jobs.commands.nightly",
    "forget": "jobs.commands.forget",
    "listen": "jobs.commands.listen",
    "logs": "jobs.commands.logs",
    "overlay": "jobs.commands.overlay",
    "report": "jobs.report.writing",
    "run": "jobs.commands.nightly",
    "status": "jobs.commands.status",
    "validate": "jobs.commands.validate",
}

if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'hpe' has no attribute {name!r}")
        return getattr(import_module(f"hpe.{_MODULES[name]}"), name)

"""Whose fault a worker's failed call is: the input's, the store's or hpe's own."""

import logging
from collections import Counter
from collections.abc import Collection

from hpe.cluster.isolation import Fault
from hpe.jobs import locations
from hpe.schemas.errors import ModelError, OutageError, ProgramError

_FORESEEN = {"HpeError", "FFmpegError", "ReadError", "OSError", "MemoryError"}
"""The errors by which an input, a store or a machine can fail a call."""
MAX_CAUSES_LISTED = 5


def is_the_programs(fault: Fault) -> bool:
    return fault.kind == "raised" and _FORESEEN.isdisjoint(fault.classes)


def cause_of(fault: Fault, *stopping: type[Exception]) -> str:
    """Return the fault's message. An outage, a bad model or one of `stopping` ends the run."""
    logging.getLogger("hpe").debug("%s", locations.safe_message(fault.trace))
    message = locations.safe_message(fault.message)
    kinds: list[type[Exception]] = [OutageError, ModelError, *stopping]
    for kind in kinds:
        if kind.__name__ in fault.classes and "FFmpegError" not in fault.classes:
            raise kind(message.partition(": ")[2])
    return message.partition(": ")[2] if {"HpeError", "ReadError"} & {*fault.classes} else message


def raise_any(causes: Collection[str]) -> None:
    """Call with the causes of the program's faults, once the rest of the work is done."""
    if not causes:
        return
    commonest = Counter(causes).most_common(MAX_CAUSES_LISTED)
    raise ProgramError(
        "hpe itself failed, or is not installed properly. No input is to blame, and the next run "
        "tries the same work again. `hpe --verbose` shows where it failed."
        + "".join(f"\n  {cause}" + f" ({n:,} times)" * (n > 1) for cause, n in commonest)
    )

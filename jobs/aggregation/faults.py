"""A session that cannot be aggregated stops the run: totals without it would be wrong."""

import logging
from typing import TypeVar

from hpe.cluster.isolation import Fault
from hpe.jobs import locations
from hpe.jobs.aggregation.layout import Session
from hpe.schemas.errors import ClusterLostError

T = TypeVar("T")


def unless_fault(result: T | Fault, session: Session) -> T:
    if isinstance(result, Fault):
        logging.getLogger("hpe").debug("%s", locations.safe_message(result.trace))
        cause = locations.safe_message(result.message)
        raise ClusterLostError(
            f"The session {session.session_id!r} could not be aggregated. {cause}"
        )
    return result

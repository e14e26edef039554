"""Cut long videos into pieces, which workers take, finish and resume apart.

The cuts follow from the video alone, so the rows do not depend on the number of workers. A piece
that fails here is left to its video's own task, which does it again and accounts for the fault.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from hpe.cluster.isolation import Call, Fault, Limits
from hpe.cluster.pool import Pool
from hpe.jobs import progress
from hpe.jobs.stages.tasks import Task, cause_of
from hpe.schemas.choices import WHOLE, Outline, Piece, Turn, turn_of

MIN_BYTES = 4_000_000
"""A smaller file is not even asked for its length."""
MIN_PIECE_S, MAX_PIECE_S, USUAL_PIECES = 120, 600, 8
"""Each piece starts its tracks and its skimming afresh, so many short ones would cost time."""
MIN_KEY_FRAMES = 3
"""In the shortest piece. Decoding must begin at the key frame before a cut."""
_WORKER = "hpe.jobs.stages.extract_worker"


def cut(task: Task, outline: Outline) -> tuple[Piece, ...]:
    piece_s = min(max(outline.length_s / USUAL_PIECES, MIN_PIECE_S), MAX_PIECE_S)
    count = 2 * int(outline.length_s / piece_s / 2 + 0.01)  # an even number shares out better
    if not count or outline.key_interval_s * MIN_KEY_FRAMES > piece_s:
        return (WHOLE,)
    cuts_s = [round(outline.length_s * number / count) for number in range(1, count)]
    edges_s = itertools.pairwise([-math.inf, *cuts_s, math.inf])
    *pieces, last = (Piece(n, *edges, outline.can_seek) for n, edges in enumerate(edges_s))
    # The last is kept in any case, since it finds where the video ends.
    return *(piece for piece in pieces if piece.within(task.windows)), last


def extracted(tasks: list[Task], pool: Pool, limits: Callable[[Task], Limits]) -> list[Task]:
    """Return the tasks, the long ones with their pieces, which then lie ready in the store."""
    tasks, large = list(tasks), [n for n, task in enumerate(tasks) if task.size >= MIN_BYTES]
    calls = [
        Call(f"{_WORKER}:outline", (tasks[n], 2 * MIN_PIECE_S), limits(tasks[n])) for n in large
    ]
    for index, outline in pool.map("outline", calls) if calls else ():
        if isinstance(outline, Outline):
            task = tasks[large[index]]
            tasks[large[index]] = replace(task, pieces=cut(task, outline))
    turn_deg: dict[int, int | None] = {n: None for n in large if tasks[n].pieces != (WHOLE,)}
    while turn_deg:  # once more for those whose camera turns out to be turned
        work = [(n, piece) for n in turn_deg for piece in tasks[n].pieces]
        calls = [
            Call(
                f"{_WORKER}:extract_piece",
                (tasks[n], tasks[n].turned(turn_deg[n]), piece),
                limits(tasks[n]),
            )
            for n, piece in work
        ]
        turns: defaultdict[int, dict[Piece, Turn]] = defaultdict(dict)
        with progress.showing("Extracting pieces of long videos", len(work), len(work)) as advance:
            for index, result in pool.map("extract piece", calls):
                n, piece = work[index]
                advance(1)
                if isinstance(result, Fault):
                    cause_of(result)  # which stops at an outage
                    continue
                turns[n][piece], took_s = result
                tasks[n] = replace(tasks[n], pieces_s=tasks[n].pieces_s + took_s)
        found = {n: turn_of([own[piece] for piece in sorted(own)]) for n, own in turns.items()}
        turn_deg = {n: deg for n, deg in found.items() if deg}
    return tasks

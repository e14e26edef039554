"""Fit the judgements of who is a person, on what the job observed in footage with exact truth."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from hpe import boxes, judges
from hpe.judges import Evidence
from hpe.schemas.arrow import runs
from hpe.schemas.errors import InputError
from hpe.staging.disturbances import FPS
from hpe.viewers import assignment, association, life, likenesses, presence
from hpe.viewers.session import Observed, SessionBodies, SessionFaces
from hpe.viewers.viewer import Viewer
from hpe.weights import Arrays

log = logging.getLogger(__name__)

_AGAINST = (
    "restlessness",
    "crowded",
    "unseen_s",
    "changed",
    "speed",
    "upright",
    "tall",
    "shrunk",
    "twin_colours_apart",
    "unframed_body",
)
"""These may only speak against a judgement, and the rest for it: that holds in real footage too."""
_UNUSED = {"screen": ("twin_",), "reflection": ("cut_", "unframed_")}
RARITY = 6
"""Screens and mirrors are rarer in homes than in these clips."""
ODDS = {"alive": 2, "stays": 1 / 3, "hides": 1, "smeared": 1 / 8}
"""Before any evidence: that what passes for a person is one, that a missed one is there, and that
a picture is smeared."""
FRAMED_BY_CHANCE = 0.8, 0.86, 0.9, 0.93
"""How fully windows and furniture enclose someone in photographed rooms. Renders are barer."""
MIN_SWAYING_PX = 24
"""A smaller face takes on the movement of whatever passes it."""
MIN_STIR = 0.02
"""Someone whose head moved by less of its size gave no sign, and teaches nothing."""
MISSED_S, MIN_STAYING_OVERLAP = 10, 0.3
_OF_THE_NETWORKS = ("head_", "eye_", "blinks", "body_")
"""The papers' pipelines measure none of these, so some cases are also given without them."""
_LENT = (
    "body_movement",
    "body_deform",
    "body_misfit",
    "face_movement_high",
    "face_deformation_high",
    "face_deformed_misfit_high",
    "head_turns",
    "crowded",
)
"""What a neighbour's limb can put into a picture's box, and a shadow into its pose."""

Case = tuple[Evidence, bool, str]
"""With the right answer, and the home that it comes from."""


def kind_of(faces: SessionFaces, bodies: SessionBodies, truth: Arrays) -> str:
    """Return what most of these rows lie on, or nothing if that is not clear."""
    rows, true = (faces, truth["faces"]) if len(faces) else (bodies, truth["bodies"])
    votes: Counter[str] = Counter()
    for t_s, xywh in zip(rows.t_s, rows.xywh[:, None], strict=True):
        frame = min(round(t_s * FPS), len(true) - 1)
        within = boxes.overlap(xywh, truth["insets"][frame])[0]
        if (boxes.iou(xywh, true[frame]) > 0.25).any():
            votes[truth["kinds"][0]] += 1
        elif within.max(initial=0) > 0.7:
            votes[truth["kinds"][1 + within.argmax()]] += 1
        else:
            is_apart = not (boxes.overlap(xywh, truth["bodies"][frame]) > 0.3).any()
            votes[truth["kinds"][-1] if is_apart else ""] += 1
    kind, count = votes.most_common(1)[0]
    return str(kind) if count >= 0.7 * len(rows) else ""


def _stirs(faces: SessionFaces, truth: Arrays) -> bool:
    frames = (faces.t_s * FPS).round().astype(int).clip(max=len(truth["faces"]) - 1)
    apart = boxes.faces_apart(truth["faces"][frames], faces.xywh[:, None])
    heads = truth["unshaken"][frames, np.nan_to_num(apart, nan=9).mean(axis=0).argmin()]
    return bool(np.nan_to_num(np.ptp(heads, axis=0).max() / heads[0, 3], nan=1) > MIN_STIR)


def _has_stayed(viewer: Viewer, index: int, t_s: np.ndarray, truth: Arrays) -> np.ndarray | None:
    """Return whether they have been in a sighting's place at all these times so far, if known."""
    sighting, last = viewer.sightings[index], len(truth["faces"]) - 1
    heads = truth["faces"][min(round(sighting.t_s * FPS), last)]
    apart = np.nan_to_num(boxes.faces_apart(heads, sighting.head_xywh), nan=9)
    if apart.min() > 1:
        return None
    path = truth["bodies"][(np.append(sighting.t_s, t_s) * FPS).round().astype(int).clip(max=last)]
    path = path[:, apart.argmin()]
    return np.logical_and.accumulate(boxes.overlap(path[:1], path[1:])[0] > MIN_STAYING_OVERLAP)


def _misses(
    viewer: Viewer, room: presence.Room, truth: Arrays
) -> Iterator[tuple[str, Evidence, bool]]:
    """The person detector seldom misses a rendered person, so pretend that it did from each of its
    sightings on. Whoever leaves that place unsighted has left the room."""
    grid, sightings = room.grid, viewer.sightings
    if len(viewer.bodies):
        starts = sightings.sample.searchsorted(viewer.bodies.sample).tolist()
        spells = [(n, slice(sightings.sample[n] + 1, len(grid)), 1) for n in starts]
        spells += [(n, slice(0, sightings.sample[n]), -1) for n in starts]
    else:
        hidden = runs(~presence.is_sighted(viewer, grid))
        spells = [
            (int(sightings.sample.searchsorted(a)) - 1, slice(a, b), 1) for a, b in hidden if a
        ]
    for index, spell, way in spells:
        order = np.arange(spell.stop - spell.start)[::way][: MISSED_S * FPS]
        if not len(order) or not grid.measured[spell][order].all():
            continue
        if (stayed := _has_stayed(viewer, index, grid.edges_s[spell][order], truth)) is None:
            continue
        cases = presence.evidence(viewer, index, room, spell, way)
        rows = judges.table(cases, list(cases))[order]
        # Someone who lies would be sighted again on getting up.
        is_lying = np.greater(*sightings.body_xywh[index, 2:]) and stayed[: 2 * FPS].all()
        count = int(stayed.sum()) if is_lying else len(order)
        step = FPS if len(viewer.bodies) else 1
        # And they are missed several times as often as someone upright.
        used = np.arange(step - 1, count, step)
        used = used[~stayed[used] | is_lying | (used % (3 * step) == step - 1) | (step == 1)]
        for row, answer in zip(rows[used].tolist(), stayed[used].tolist(), strict=True):
            yield (
                "stays" if len(viewer.bodies) else "hides",
                dict(zip(cases, row, strict=True)),
                answer,
            )


def cases_of(observed: Observed, truth: Arrays) -> Iterator[tuple[str, Evidence, bool]]:
    """Yield a judge's name, its evidence and the right answer."""
    tracks, bodies = assignment.sifted(observed)
    spots = [(s, kind_of(s.faces, s.bodies, truth)) for s in life.spots(tracks, bodies)]
    for spot, kind in spots:
        if kind == "picture" or (kind == "person" and spot.tracks and _stirs(spot.faces, truth)):
            for case in life.evidence(spot, observed):
                yield "alive", case, kind == "person"
                if spot.tracks and "body_confidence" in case:  # as if the face did not show
                    own = {
                        k: v
                        for k, v in case.items()
                        if k.startswith(("body_", "restless", "crowded"))
                    }
                    yield "alive", own, kind == "person"
    lifeless = [spot for spot, kind in spots if kind == "picture"]
    everyone = association.people_of(tracks, bodies, lifeless, observed)
    for viewer in everyone:
        kind = kind_of(viewer.faces[viewer.faces.seen], viewer.bodies, truth)
        case = likenesses.evidence(viewer, everyone, observed)
        if kind in ("person", "screen"):
            yield "screen", case, kind == "screen"
        if kind in ("person", "screen", "reflection") and likenesses.KINDS["reflection"] in case:
            yield "reflection", case, kind == "reflection"
        if kind == "person":
            room = presence.Room(observed, [other for other in everyone if other is not viewer])
            yield from _misses(viewer, room, truth)
    # As the papers' pipelines see it, and as release 0.1.0 did.
    faces_alone = [replace(spot, body_rows=spot.body_rows[:0]) for spot in lifeless]
    for viewer in association.people_of(tracks, bodies[:0], faces_alone, observed):
        if kind_of(viewer.faces[viewer.faces.seen], viewer.bodies, truth) == "person":
            yield from _misses(viewer, presence.Room(observed, []), truth)


def nodes_of(model: HistGradientBoostingClassifier) -> np.ndarray:
    trees = [tree.nodes for (tree,) in model._predictors]
    nodes = np.array([np.resize(tree, max(map(len, trees))) for tree in trees])
    nodes["value"][0] += model._baseline_prediction.item()
    return nodes


def _with_harder_ones(cases: list[Case]) -> list[Case]:
    """Add cases without the networks' readings, pictures before which someone moves an arm, and
    people who sway as rigidly as a picture would if it could leave its wall."""
    bare = [
        ({k: v for k, v in case.items() if not k.startswith(_OF_THE_NETWORKS)}, answer, home)
        for case, answer, home in cases[::3]
        if "face_px" in case
    ]
    headed = (c for c in cases if not c[1] and c[0].keys() & {"face_px", "body_head_misfit_low"})
    living = itertools.cycle(case | {"crowded": 1} for case, answer, _ in cases if answer)
    crossed = [
        (case | {k: v for k, v in other.items() if k in case and k.startswith(_LENT)}, False, home)
        for (case, _, home), other in zip(headed, living, strict=False)
    ]
    moving = (c for c, answer, _ in cases if answer and c.get("face_movement_usual", 0) > 1 / 2)
    flat = [c for c in cases if not c[1] and c[0].get("face_movement_usual") == 0]
    flat = [c for c in flat if c[0]["face_px"] >= MIN_SWAYING_PX]
    swaying = [
        (case | {k: v for k, v in other.items() if "_movement" in k}, True, home)
        for (case, _, home), other in zip(flat, itertools.cycle(moving))
    ]
    return cases + bare + crossed + swaying


def _with_chance_frames(cases: list[Case]) -> list[Case]:
    """Add people whose head is before a picture, and people among a real room's many edges."""
    people = [case for case in cases if not case[1] and "unframed_body" in case[0]]
    screens = [case for case, answer, _ in cases if answer and "most_framed" in case]
    before_pictures = [
        (case | {"most_framed": screen["most_framed"]}, False, home)
        for (case, _, home), screen in zip(people[::5], screens[::3], strict=False)
    ]
    among_edges = [
        (screen | dict.fromkeys(("least_framed", "most_framed"), framed), False, home)
        for (_, _, home), screen, framed in zip(
            people[1::5],
            (case for case in screens if not case["cut_and_framed"]),
            itertools.cycle(FRAMED_BY_CHANCE),
        )
    ]
    return cases + before_pictures + among_edges


def fitted(name: str, cases: list[Case]) -> Arrays:
    if harder := {"alive": _with_harder_ones, "screen": _with_chance_frames}.get(name):
        cases = harder(cases)
    evidence, answers, homes = zip(*cases, strict=True)
    names = sorted({key for case in evidence for key, value in case.items() if not np.isnan(value)})
    names = [key for key in names if not key.startswith(_UNUSED.get(name, ()))]
    values = np.array([[case.get(key, np.nan) for key in names] for case in evidence])
    signs = [-1 if key in _AGAINST else 1 for key in names]
    evenly = answers.count(False) / answers.count(True)
    weight = 1 / RARITY if name in likenesses.KINDS else evenly * ODDS[name]
    model = HistGradientBoostingClassifier(
        learning_rate=0.06, max_iter=200, max_depth=3, min_samples_leaf=8, l2_regularization=2,
        max_features=0.3, monotonic_cst=signs, early_stopping=False, random_state=0,
        class_weight={False: 1 / min(weight, 1), True: max(weight, 1)},
    )  # fmt: skip
    if len(set(homes)) >= 5:
        said = cross_val_predict(model, values, answers, groups=homes, cv=GroupKFold())
        right = [np.mean(said[np.equal(answers, answer)] == answer) for answer in (True, False)]
        text = "%s: on homes left out, %.1f%% of %d are found, and %.1f%% of %d others cleared"
        log.info(text, name, 100 * right[0], sum(answers), 100 * right[1], answers.count(False))
    return {f"{name}_names": np.array(names), f"{name}_nodes": nodes_of(model.fit(values, answers))}


def fit(footage: Iterable[tuple[Observed, Arrays, str]]) -> Arrays:
    """Take what was observed of each clip, its truth, and the home that it was made from."""
    cases = defaultdict(list)
    for observed, truth, home in footage:
        for name, case, answer in cases_of(observed, truth):
            cases[name].append((case, answer, home))
    for name in "alive", "stays", "hides", *likenesses.KINDS:
        if len({answer for _, answer, _ in cases[name]}) < 2:
            raise InputError(f"These homes give too few cases to fit `{name}`. Stage more of them.")
    return {key: value for name in cases for key, value in fitted(name, cases[name]).items()}

"""Fit the judgements of who is a person, on what the job observed in footage with exact truth."""

import itertools
import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, cross_val_predict

from hpe import boxes
from hpe.attention import assignment, life, likenesses
from hpe.attention.judges import Evidence
from hpe.attention.session import Observed, SessionBodies, SessionFaces
from hpe.schemas.errors import InputError
from hpe.staging.disturbances import FPS
from hpe.weights import Arrays

log = logging.getLogger(__name__)

_AGAINST = ("roaming", "restlessness")
"""These may only speak against a judgement, and the rest for it: that holds in real footage too."""
_SEEN_BY = {"screen": ("framed", "roaming"), "reflection": ("in_step", "opposed")}
RARITY = 3
"""Screens and mirrors are rarer in homes than in these clips."""
PEOPLE_ODDS = 2
"""That something which passes for a person is one, before any sign of life."""
MIN_SWAYING_PX = 24
"""A smaller face takes on the movement of whatever passes it."""
MIN_STIR = 0.02
"""Someone whose head moved by less of its size gave no sign, and teaches nothing."""
_OF_THE_NETWORKS = ("head_", "eye_", "blinks", "body_")
"""The papers' pipelines measure none of these, so some cases are also given without them."""
_LENT = ("body_movement", "body_deform", "body_misfit", "face_movement_high")
"""What a neighbour's limb can put into a picture's box."""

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


def cases_of(observed: Observed, truth: Arrays) -> Iterator[tuple[str, Evidence, bool]]:
    """Yield a judge's name, its evidence and the right answer."""
    tracks, bodies = assignment.sifted(observed)
    spots = [(s, kind_of(s.faces, s.bodies, truth)) for s in life.spots(tracks, bodies)]
    for spot, kind in spots:
        if kind == "picture" or (kind == "person" and spot.tracks and _stirs(spot.faces, truth)):
            for case in life.evidence(spot, observed):
                yield "alive", case, kind == "person"
                if spot.tracks and "body_confidence" in case:  # as if the face did not show
                    own = {k: v for k, v in case.items() if k.startswith(("body_", "restless"))}
                    yield "alive", own, kind == "person"
    lifeless = [spot for spot, kind in spots if kind == "picture"]
    everyone = assignment.joined_into_people(observed.grid, tracks, bodies, lifeless)
    for viewer in everyone:
        kind = kind_of(viewer.faces[viewer.faces.seen], viewer.bodies, truth)
        case = likenesses.evidence(viewer, everyone)
        if kind in ("person", "screen"):
            yield "screen", case, kind == "screen"
        if kind in ("person", "reflection") and likenesses.has_a_twin(case):
            yield "reflection", case, kind == "reflection"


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
    living = itertools.cycle(case for case, answer, _ in cases if answer)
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


def _fitted(name: str, cases: list[Case]) -> Arrays:
    cases = _with_harder_ones(cases) if name == "alive" else cases
    evidence, answers, homes = zip(*cases, strict=True)
    names = sorted({key for case in evidence for key, value in case.items() if not np.isnan(value)})
    names = [key for key in names if key.endswith(_SEEN_BY.get(name, ""))]
    values = np.array([[case.get(key, np.nan) for key in names] for case in evidence])
    signs = [-1 if key in _AGAINST else 1 for key in names]
    for_people = PEOPLE_ODDS * answers.count(False) / answers.count(True)
    model = HistGradientBoostingClassifier(
        learning_rate=0.06, max_iter=200, max_depth=3, min_samples_leaf=8, l2_regularization=2,
        max_features=0.3, monotonic_cst=signs, early_stopping=False, random_state=0,
        class_weight={False: RARITY, True: 1} if name != "alive" else {False: 1, True: for_people},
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
    for name in "alive", *likenesses.KINDS:
        if len({answer for _, answer, _ in cases[name]}) < 2:
            raise InputError(f"These homes give too few cases to fit `{name}`. Stage more of them.")
    return {key: value for name in cases for key, value in _fitted(name, cases[name]).items()}

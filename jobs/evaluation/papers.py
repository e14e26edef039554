"""The papers' experiments on Pointing'04, in its nominal degrees, and their plots."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import dask
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hpe.cluster.isolation import Call, Fault
from hpe.cluster.pool import Pool
from hpe.jobs import progress
from hpe.jobs.evaluation import Tables, faces, folds
from hpe.perception import models
from hpe.picture import Picture
from hpe.schemas.errors import ClusterLostError, InputError
from hpe.schemas.settings import Settings
from hpe.training import dirichlet, examples, pointing04
from hpe.training.examples import Examples

log = logging.getLogger("hpe")

TRAINING_SHARE = 2100 / 2790


def plot_region_of_interest(mean_face: np.ndarray, chosen: np.ndarray, path: Path) -> None:
    """Figure 3.10, on the mean of the faces."""
    figure = Figure(figsize=(4.6, 5), layout="constrained")
    axes = figure.subplots()
    axes.imshow(mean_face, cmap="gray", extent=(0, 1, 1, 0))
    for cells, style, colour, name in (
        (chosen == 1, "o", "#2ca02c", "chosen once"),
        (chosen > 1, "s", "#d62728", "more often"),
    ):
        y, x = (np.array(np.nonzero(cells)) + 0.5) / len(chosen)
        axes.plot(x, y, style, color=colour, label=name)
    from hpe.training import coarse_to_fine  # it needs an extra, and the other plots do not

    left, top, width, height = coarse_to_fine.rectangle(chosen > 1)
    axes.add_patch(
        Rectangle((left, top), width, height, fill=False, color="#1f77b4", linewidth=2, label="ROI")
    )
    axes.set_axis_off()
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)


def _located(
    photographs: list[pointing04.Sitting], teachers: Path | None
) -> list[examples.LocatedFace]:
    located = examples.locate_pointing04(photographs, teachers)
    missed = sum(not face.found for face in located)
    finder = "YuNet-n" if teachers else "our detector"
    log.info(
        "%d images; %s missed %d, which are cropped in the middle", len(located), finder, missed
    )
    return located


def _examples(located: list[examples.LocatedFace]) -> Examples:
    every = examples.cropped(located)
    return replace(every, angles_deg=np.column_stack([every.nominal, np.zeros(len(every))]))


def _random_split(count: int, seed: int) -> list[np.ndarray]:
    """Return the indices for training, and those for testing."""
    return np.split(np.random.default_rng(seed).permutation(count), [round(TRAINING_SHARE * count)])


def _splits(
    every: Examples, split: str, count: int | None, seed: int
) -> Iterator[tuple[Examples, Examples]]:
    if split == "random":
        train, test = _random_split(len(every), seed)
        yield every[train], every[test]
        return
    people = np.unique(every.person)
    if len(people) < 2:
        raise InputError("A split by person needs at least two people.")
    for left_out in np.array_split(people, min(count or len(people), len(people))):
        yield every[~np.isin(every.person, left_out)], every[np.isin(every.person, left_out)]


def _on_dask(function: str, arguments: list[tuple[Any, ...]], settings: Settings) -> list[Any]:
    calls = [Call(f"hpe.jobs.evaluation.folds:{function}", given) for given in arguments]
    results = {}
    with (
        dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}),  # the crops
        Pool(settings.job) as pool,
        progress.showing("Folds", len(calls), len(calls)) as advance,
    ):
        for index, result in pool.map("fold", calls):
            if isinstance(result, Fault):
                log.debug("%s", result.trace)
                raise ClusterLostError(f"A fold failed. {result.message}")
            results[index] = result
            advance(1)
    return [results[index] for index in range(len(calls))]


def _summary(rows: pd.DataFrame) -> dict[str, float]:
    def nearest(name: str, levels: tuple[int, ...]) -> pd.Series:
        return (
            np.take(levels, np.abs(rows[[f"found_{name}"]].to_numpy() - levels).argmin(axis=1))
            == rows[name]
        )

    tilts = tuple(sorted({*pointing04.TILTS, *rows.tilt}))
    exact = pd.DataFrame({"yaw": nearest("yaw", pointing04.PANS), "tilt": nearest("tilt", tilts)})
    return {
        "images": len(rows),
        **faces.pose_scores(rows, exact),
        "25_classes_%": 100 * (rows.group == rows.found_group).mean(),
        "5_yaws_%": 100 * (rows.group // 5 == rows.found_group // 5).mean(),
    } | ({"nose_error_px": rows.nose_error_px.mean()} if "nose_error_px" in rows else {})


def _tables(by_model: dict[str, pd.DataFrame]) -> Tables:
    summary = pd.DataFrame([{"model": name} | _summary(rows) for name, rows in by_model.items()])
    return {
        "scores": summary,
        "predictions": pd.concat(by_model, names=["model"]).reset_index("model"),
    }


def retrained(
    folder: Path,
    settings: Settings,
    teachers: Path | None,
    split: str,
    count: int | None,
    seed: int,
    with_roi: bool,
    out: Path | None,
) -> Tables:
    name = settings.extraction.estimator
    if name == "net":
        raise InputError("The network is not trained anew for each fold. Use --split none.")
    is_wu = name == "coarse-to-fine"
    every = _examples(_located(pointing04.photographs(folder, with_poles=not is_wu), teachers))
    # The split by person predicts use, so it grows forests of the size that is shipped.
    forest_size = dirichlet.THOROUGH if split == "random" else dirichlet.SHIPPED
    extra = seed, with_roi if is_wu else forest_size
    results = _on_dask(
        "wu" if is_wu else "liu",
        [(*pair, *extra) for pair in _splits(every, split, count, seed)],
        settings,
    )
    if out and results[0][1] is not None:
        plot_region_of_interest(
            every.crops[~every.nominal.any(axis=1)].mean(axis=0), results[0][1], out / "roi.png"
        )
    return _tables({name: pd.concat([rows for rows, _ in results])})


def as_shipped(folder: Path, settings: Settings, teachers: Path | None) -> Tables:
    """Only the people whom no shipped model has seen. An answer is the nearest nominal pose."""
    unseen = [
        p for p in pointing04.photographs(folder) if p.person > pointing04.LAST_TRAINING_PERSON
    ]
    if not unseen:
        raise InputError(f"{folder} has none of people 11 to 15, and the models learnt the others.")
    located = _located(unseen, teachers)
    estimator = models.load(settings.extraction).estimator
    found = [
        estimator(Picture.from_grey(face.grey), face.xywh[None]).angles_deg[0] for face in located
    ]
    rows = folds.answers(examples.cropped(located), pointing04.nearest_nominal(np.array(found)))
    return _tables({settings.extraction.estimator: rows})


def ablations(folder: Path, settings: Settings, teachers: Path | None, seed: int) -> Tables:
    """Liu's Tables 1, 3 and 4, and figures 10, 11 and 18."""
    located = _located(pointing04.photographs(folder, with_poles=True), teachers)
    train, test = ([located[n] for n in part] for part in _random_split(len(located), seed))
    pair = _examples(train), test
    parts = _on_dask(
        "liu_variants", [(*pair, seed, forest) for forest in ("whole", "texture", "flat")], settings
    )
    by_model = {name: rows for part, _ in parts for name, rows in part.items()}
    covered = pd.concat([outcomes for _, outcomes in parts])
    unseen = covered[covered.person > pointing04.LAST_TRAINING_PERSON]
    rows = by_model["everything"]
    angles = np.arange(-90, 91, 45)
    right = 100.0 * (rows.group == rows.found_group)
    by_class = right.groupby([angles[rows.group % 5], angles[rows.group // 5]]).mean().unstack()
    return _tables(by_model) | {
        "accuracy by class": by_class.add_prefix("yaw ").rename_axis("tilt").reset_index(),
        # The shipped models were trained on people 1 to 10, so only the last table is fair to them.
        "covered faces": folds.occlusion_accuracy(covered),
        "covered faces of people 11 to 15": folds.occlusion_accuracy(unseen),
    }

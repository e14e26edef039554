"""Cumulative error curves, confusion plots, and the region of interest."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hpe.jobs.evaluation import scores


def cumulative_error(predictions: pd.DataFrame, path: Path) -> None:
    figure = Figure(figsize=(11, 3.4), layout="constrained")
    tolerances = np.arange(61)
    panels = figure.subplots(1, 3, sharey=True)
    for model, rows in predictions.groupby("model", sort=False):
        errors = scores.errors(rows, "yaw", "tilt").assign(summed=lambda e: e.yaw + e.tilt)
        for axes, name in zip(panels, errors, strict=True):
            within = (errors[name].to_numpy()[:, None] <= tolerances + 1e-6).mean(axis=0)
            axes.step(tolerances, 100 * within, where="post", label=model)
            axes.set(xlabel=f"{name} error, degrees", ylim=(0, 101), xticks=tolerances[::15])
            axes.grid(visible=True, alpha=0.3)
    panels[0].set_ylabel("images within it, %")
    panels[-1].legend()
    figure.savefig(path, dpi=100)


def confusion(predictions: pd.DataFrame, path: Path) -> None:
    rows = predictions[predictions.model == predictions.model.iloc[0]].dropna(subset="found_yaw")
    figure = Figure(figsize=(11, 5), layout="constrained")
    for axes, angle in zip(figure.subplots(1, 2), ("yaw", "tilt"), strict=True):
        true, found = (
            (rows[n] / scores.STEP_DEG).round().to_numpy(int) * scores.STEP_DEG
            for n in (angle, f"found_{angle}")
        )
        levels = sorted({*true, *found})
        table = 100 * pd.crosstab(true, found, normalize="index").reindex(
            index=levels, columns=levels, fill_value=0
        )
        axes.imshow(table, cmap="Blues", vmin=0, vmax=100)
        for (row, column), share in np.ndenumerate(table.to_numpy()):
            if share >= 1:
                axes.text(
                    column,
                    row,
                    f"{share:.0f}",
                    ha="center",
                    va="center",
                    size=8,
                    color="white" if share > 55 else "black",
                )
        axes.set_xticks(range(len(levels)), levels)
        axes.set_yticks(range(len(levels)), levels)
        axes.set(
            xlabel=f"estimated {angle}", ylabel=f"true {angle}", title=f"{angle}: % of each row"
        )
    figure.savefig(path, dpi=100)


def region_of_interest(mean_face: np.ndarray, chosen: np.ndarray, path: Path) -> None:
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
    from hpe.training.papers import roi  # it needs an extra, and the other plots do not

    left, top, width, height = roi.rectangle(chosen > 1)
    axes.add_patch(
        Rectangle((left, top), width, height, fill=False, color="#1f77b4", linewidth=2, label="ROI")
    )
    axes.set_axis_off()
    figure.legend(loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)

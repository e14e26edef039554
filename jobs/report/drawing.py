"""Draw the charts with Matplotlib, as files for other documents."""

import io
import textwrap
import warnings

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from hpe.jobs.report import text
from hpe.jobs.report.charts import Bars, Lines
from hpe.jobs.report.exports import CHART_MARK

INK, RULE, RED = "#4a5563", "#dfe3e8", "#b3261e"
MAX_DATES_LABELLED = 4
MAX_LABEL_LENGTH = 60
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "hpe", "text.parse_math": False}


def _plain(axes: Axes) -> None:
    axes.tick_params(length=0, colors=INK)
    axes.set_axisbelow(True)
    axes.set_frame_on(False)


def _for_lines(axes: Axes) -> None:
    _plain(axes)
    axes.set(ylim=(-0.01, 1.01), yticks=[0, 0.25, 0.5, 0.75, 1])
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.grid(axis="y", color=RULE)


def _lines(axes: Axes, chart: Lines) -> None:
    count = chart.count
    for series in chart.series:
        # Each second or date is a step of its own width, and one that was not measured is a gap.
        x = (np.arange(len(series.values))[:, None] + [0, 1]).ravel()
        values, low, high = (
            values.repeat(2) for values in (series.values, series.low, series.high)
        )
        axes.fill_between(x, low, high, color=series.colour, alpha=0.16, linewidth=0)
        axes.plot(x, values, color=series.colour, linewidth=2)
    axes.vlines(chart.falls, 0, 1, color=RED, linestyles="dashed")
    axes.set_xlim(0, count)
    axes.set_xlabel("" if chart.dates else "second of the ad", color=INK)
    if chart.dates:
        step = -(-count // MAX_DATES_LABELLED)
        positions = np.arange((step - 1) // 2, count - step // 3, step)
        axes.set_xticks(positions + 0.5, [chart.dates[n] for n in positions])


def _label(words: str) -> str:
    return textwrap.fill(text.with_marks(words), MAX_LABEL_LENGTH, max_lines=2, placeholder="…")


def _bars(axes: Axes, chart: Bars) -> None:
    series, y = chart.series, -np.arange(len(chart.labels))
    _plain(axes)
    axes.barh(y, series.values, 0.6, color=chart.colours)
    axes.hlines(y, series.low, series.high, color="#1b2430")
    if chart.as_measured is not None:
        axes.plot(chart.as_measured, y, "D", color="white", markeredgecolor="#1b2430", markersize=5)
    for place, words in zip(y.tolist(), chart.written, strict=True):
        axes.text(1.02 * chart.top, place, words, va="center", weight="bold")
    axes.set_yticks(y, list(map(_label, chart.labels_with_notes)))
    axes.set_xlim(0, chart.top)
    if chart.is_share:
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", color=RULE)


def _saved(figure: Figure, kind: str) -> bytes:
    buffer = io.BytesIO()
    metadata = {"Creator": CHART_MARK} | dict.fromkeys(
        ["Date", "Format", "Type"] if kind == "svg" else []
    )
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG has the text itself
        figure.savefig(buffer, format=kind, dpi=160, metadata=metadata)
    return buffer.getvalue()


def as_files(chart: Lines | Bars) -> dict[str, bytes]:
    """Return the chart with its title and legend, by the extension of each kind of file."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        height_in = 4.2 if isinstance(chart, Lines) else 1.3 + 0.38 * len(chart.labels)
        figure = Figure(figsize=(8, height_in), layout="constrained")
        axes = figure.add_subplot()
        figure.suptitle(_label(chart.title), x=0.01, ha="left", weight="bold")
        if isinstance(chart, Bars):
            _bars(axes, chart)
            marks = "; a diamond is the share as it ran" * (chart.as_measured is not None)
            axes.set_xlabel(f"with 95% intervals{marks}", color=INK)
        else:
            _for_lines(axes)
            _lines(axes, chart)
            labels = [_label(series.label) for series in chart.series]
            figure.legend(axes.lines, labels, loc="outside lower left", ncols=2, frameon=False)
    png = _saved(figure, "png")
    figure.set_layout_engine("none")  # it has been laid out
    return {"png": png, "svg": _saved(figure, "svg")}

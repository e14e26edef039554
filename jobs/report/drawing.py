"""Draw the charts with Matplotlib: for the page, which sets the words around them, and as files."""

import base64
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
from hpe.jobs.report.marks import CHART_MARK

INK, RULE = "#4a5563", "#dfe3e8"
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
    count = max(len(series.values) for series in chart.series)
    for series in chart.series:
        # Each second or date is a step of its own width, and one that was not measured is a gap.
        x = (np.arange(len(series.values))[:, None] + [0, 1]).ravel()
        values, low, high = (own.repeat(2) for own in (series.values, series.low, series.high))
        axes.fill_between(x, low, high, color=series.colour, alpha=0.16, linewidth=0)
        axes.plot(x, values, color=series.colour, linewidth=2)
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
    for place, value, high in zip(y.tolist(), series.values, series.high, strict=True):
        axes.text(high + 0.01, place, text.percent(value), va="center", color=INK)
    axes.set_yticks(y, list(map(_label, chart.labels)))
    axes.set_xlim(0, 1.08)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="x", color=RULE)


def _saved(figure: Figure, kind: str, mark: str | None) -> bytes:
    buffer = io.BytesIO()
    metadata = {"Creator": mark} | dict.fromkeys(
        ["Date", "Format", "Type"] if kind == "svg" else []
    )
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the SVG has the text itself
        figure.savefig(buffer, format=kind, dpi=160, metadata=metadata)
    return buffer.getvalue()


class ForThePage:
    """One figure, redrawn for each ad: making a figure costs more than drawing it."""

    def __init__(self, size_in: tuple[float, float] = (4.6, 2.1)) -> None:
        self._figure = Figure(figsize=size_in)
        self._axes = self._figure.add_axes((0.115, 0.2, 0.86, 0.76))
        _for_lines(self._axes)

    def __call__(self, chart: Lines) -> str:
        _lines(self._axes, chart)
        svg = _saved(self._figure, "svg", None)
        for drawn in [*self._axes.lines, *self._axes.collections]:
            drawn.remove()
        return "data:image/svg+xml;base64," + base64.b64encode(svg[svg.index(b"<svg") :]).decode()


def as_files(chart: Lines | Bars) -> dict[str, bytes]:
    """Return the chart with its title and legend, by the extension of each kind of file."""
    with rc_context(_STYLE):  # type: ignore[arg-type]
        height_in = 4.2 if isinstance(chart, Lines) else 1.3 + 0.38 * len(chart.labels)
        figure = Figure(figsize=(8, height_in), layout="constrained")
        axes = figure.add_subplot()
        figure.suptitle(_label(chart.title), x=0.01, ha="left", weight="bold")
        if isinstance(chart, Bars):
            _bars(axes, chart)
            axes.set_xlabel("with 95% intervals", color=INK)
        else:
            _for_lines(axes)
            _lines(axes, chart)
            labels = [_label(series.label) for series in chart.series]
            figure.legend(axes.lines, labels, loc="outside lower left", ncols=2, frameon=False)
    png = _saved(figure, "png", CHART_MARK)
    figure.set_layout_engine("none")  # it has been laid out
    return {"png": png, "svg": _saved(figure, "svg", CHART_MARK)}

"""Charts as SVG data URLs. They hold no text of the user's, which the page sets around them."""

import base64
import io

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

INK, BLUE, RULE = "#4a5563", "#1f5fa8", "#dfe3e8"


class Curves:
    """One figure, redrawn for each ad: making a figure costs more than drawing it."""

    def __init__(self) -> None:
        self._figure = Figure(figsize=(4.6, 2.2))
        self._axes = axes = self._figure.add_axes((0.115, 0.2, 0.86, 0.75))
        axes.set(ylim=(0, 1.01), yticks=[0, 0.5, 1])
        axes.set_xlabel("second of the ad", color=INK)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
        axes.tick_params(length=0, colors=INK)
        axes.grid(axis="y", color=RULE)
        axes.set_axisbelow(True)
        axes.set_frame_on(False)

    def __call__(self, curve: pd.DataFrame, duration_s: float) -> str:
        seconds = np.arange(max(curve.second.max() + 1, np.ceil(duration_s)))
        rows = curve.set_index("second").reindex(seconds)
        # Each second is a step of its own width, and one that was not measured is a gap.
        x = np.column_stack([seconds, seconds + 1]).ravel()
        rate, low, high = (
            rows[f"attention_rate{end}"].to_numpy().repeat(2) for end in ("", "_low", "_high")
        )
        band = self._axes.fill_between(x, low, high, color=BLUE, alpha=0.16, linewidth=0)
        (line,) = self._axes.plot(x, rate, color=BLUE, linewidth=2)
        self._axes.set_xlim(0, len(seconds))
        buffer = io.BytesIO()
        with rc_context({"svg.fonttype": "none", "svg.hashsalt": "hpe"}):
            self._figure.savefig(
                buffer, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
            )
        band.remove()
        line.remove()
        svg = buffer.getvalue()
        return "data:image/svg+xml;base64," + base64.b64encode(svg[svg.index(b"<svg") :]).decode()

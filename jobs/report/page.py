"""Fill the report's template."""

import base64
import re
from datetime import date
from functools import cache

import jinja2
import numpy as np

from hpe.jobs.report import text, wording
from hpe.jobs.report.view import View
from hpe.schemas.slots import DAYPARTS
from hpe.schemas.version import release


def _as_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _steps(values: np.ndarray, back: np.ndarray | None = None) -> str:
    """Return an SVG path with a step for each value, or the band between two such. NaN is a gap."""
    path = ""
    for run in re.finditer("1+", "".join(str(int(is_known)) for is_known in np.isfinite(values))):
        places = range(*run.span())
        points = [(x + end, values[x]) for x in places for end in (0, 1)]
        points += (
            [] if back is None else [(x + end, back[x]) for x in places[::-1] for end in (1, 0)]
        )
        path += "M" + " ".join(f"{x},{100 - 100 * y:.1f}" for x, y in points)
    return path


def _ticks(count: int) -> range:
    step = next(n for n in (1, 2, 5, 10, 15, 30, 60, 120, 300, count) if count <= 6 * n)
    return range(0, count + 1, step)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpe.jobs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    writers = text.percent, text.points, text.number, text.interval, text.counted, text.money
    environment.filters |= {writer.__name__: writer for writer in (*writers, text.name, text.rows)}
    environment.filters |= {"as_url": _as_url, "turn": wording.turn, "verdict": wording.benchmark}
    environment.filters |= {"steps": _steps, "ticks": _ticks}
    return environment.get_template("report.html")


def render(view: View) -> str:
    analysis, hours = view.analysis, sorted(DAYPARTS)[1:]
    brands: dict[str, list[text.Row]] = {}
    for ad in view.ads:
        brands.setdefault(ad["brand"] or "", []).append(ad)
    return _template().render(
        view=view,
        analysis=analysis,
        about=analysis.about,
        brands=brands,
        wear_out=wording.wear_out(analysis)[1],
        holds=wording.robustness(analysis),
        dayparts=[
            (DAYPARTS[start], start, end)
            for start, end in zip(hours, [*hours[1:], hours[0]], strict=True)
        ],
        version=release(),
        made=text.day(date.today().isoformat(), with_year=True),
    )

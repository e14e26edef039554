"""Fill the report's template."""

import base64
from datetime import UTC, datetime

import jinja2

from hpe.jobs.report import charts, drawing, listening, text, wording
from hpe.jobs.report.view import View
from hpe.schemas.version import release

FEATURED_ADS = 9
"""Their entries are open, and so are printed. Three fit on a page."""


def _as_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def render(view: View) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("hpe.jobs.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    writers = text.percent, text.points, text.number, text.interval, text.counted, text.ordinal
    environment.filters |= {
        own.__name__: own for own in (*writers, text.money, text.name, text.rows)
    }
    environment.filters |= {"as_url": _as_url, "turn": wording.turn, "verdict": wording.benchmark}
    analysis, draw = view.analysis, drawing.ForThePage()
    return environment.get_template("report.html").render(
        view=view,
        analysis=analysis,
        about=analysis.about,
        ads=[ad | {"anchor": f"ad-{place}"} for place, ad in enumerate(view.ads, 1)],
        featured=charts.featured(analysis, FEATURED_ADS),
        curves={ad_id: draw(curve) for ad_id, curve in view.curves.items()},
        overlaid=view.overlaid and draw(view.overlaid),
        trend=view.trend and drawing.ForThePage()(view.trend),
        holds=wording.robustness(analysis),
        sound=listening.section(analysis),
        version=release(),
        made=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )

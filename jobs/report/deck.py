"""A short deck of the report. Its charts are PowerPoint's own, so that they can be edited."""

import io
import math
from typing import Any

import numpy as np
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE, XL_LABEL_POSITION, XL_LEGEND_POSITION, XL_TICK_MARK
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn
from pptx.util import Inches, Pt

from hpe.jobs.report import charts, text, wording
from hpe.jobs.report.charts import Bars, Lines, Series
from hpe.jobs.report.marks import DECK_MARK
from hpe.jobs.report.text import Row, number, percent
from hpe.jobs.report.view import View

MAX_ADS, MAX_CUTS, MAX_FINDINGS, MAX_TABLE_ROWS = 4, 3, 8, 11
WIDTH_IN, HEIGHT_IN, MARGIN_IN = 13.333, 7.5, 0.6
INNER_IN = WIDTH_IN - 2 * MARGIN_IN
PLOT_LEFT, PLOT_WIDTH = 0.06, 0.93
"""Of a curve's frame. They are fixed so that the ad's frames line up with its seconds."""
INK, SOFT, RULE, AMBER = "#1b2430", "#566170", "#dfe3e8", "#8a5300"
_WITH_BODY, _TITLE_ONLY = 1, 5
_TESTED = "The clocks were moved by 2 s each way, and the rule for looking by a quarter."
_METHOD = [
    "Share watched: of an ad's length, the part for which those who were there when it began "
    "looked at the screen. Leaving the room or changing channel counts against the ad.",
    "Intervals are 95%, and cover the chance in which homes were measured. They do not cover "
    "errors of the measurement, or a panel that is unlike the market.",
    "A difference is called clear only if it passes a test that allows for how many were tried.",
    "Slots are not given out at random, so a difference between groups may have other causes.",
]


def _colour(code: str) -> RGBColor:
    return RGBColor.from_string(code.removeprefix("#"))


def _box(top_in: float, height_in: float, width_in: float = INNER_IN) -> list[Any]:
    return [Inches(own) for own in (MARGIN_IN, top_in, width_in, height_in)]


def _write(frame: Any, lines: list[str], size_pt: int, colour: str = INK) -> None:
    frame.word_wrap = True
    frame.text = "\n".join(map(text.with_marks, lines))
    for paragraph in frame.paragraphs:
        paragraph.alignment = PP_ALIGN.LEFT
        for run in paragraph.runs:
            run.font.size, run.font.color.rgb = Pt(size_pt), _colour(colour)


def _cell_text(label: str) -> str:
    """A chart's workbook would take text that begins with = or { for a formula, or make a link."""
    is_plain = label[:1].isalnum() and ":" not in label.partition(" ")[0]
    return text.with_marks(label if is_plain else f" {label}")


def _numbers(values: np.ndarray) -> list[float | None]:
    return [None if math.isnan(value) else round(value, 4) for value in values.tolist()]


def _add_intervals(drawn: Any, series: Series) -> None:
    """python-pptx has no error bars, so they are written as the format's own XML."""

    def side(name: str, lengths: np.ndarray) -> str:
        points = (f'<c:pt idx="{n}"><c:v>{v:.4f}</c:v></c:pt>' for n, v in enumerate(lengths))
        count = f'<c:ptCount val="{len(lengths)}"/>'
        return f"<c:{name}><c:numLit>{count}{''.join(points)}</c:numLit></c:{name}>"

    bars = parse_xml(
        f'<c:errBars {nsdecls("c")}><c:errBarType val="both"/><c:errValType val="cust"/>'
        f'<c:noEndCap val="0"/>{side("plus", series.high - series.values)}'
        f"{side('minus', series.values - series.low)}</c:errBars>"
    )
    drawn._element.find(qn("c:cat")).addprevious(bars)


def _fix_plot_area(chart: Any) -> None:
    area = chart._chartSpace.chart.plotArea
    for automatic in area.findall(qn("c:layout")):
        area.remove(automatic)
    layout = (
        f'<c:layout {nsdecls("c")}><c:manualLayout><c:layoutTarget val="inner"/>'
        f'<c:xMode val="edge"/><c:yMode val="edge"/><c:x val="{PLOT_LEFT}"/><c:y val="0.12"/>'
        f'<c:w val="{PLOT_WIDTH}"/><c:h val="0.76"/></c:manualLayout></c:layout>'
    )
    area.insert(0, parse_xml(layout))


def _chart(slide: Any, kind: Any, data: CategoryChartData, box: list[Any]) -> Any:
    chart = slide.shapes.add_chart(kind, *box, data).chart
    chart.has_title = chart.has_legend = False
    chart.font.size, chart.font.color.rgb = Pt(13), _colour(INK)
    axis = chart.value_axis
    axis.minimum_scale, axis.maximum_scale, axis.major_unit = 0, 1, 0.25
    axis.major_gridlines.format.line.color.rgb = _colour(RULE)
    axis.tick_labels.number_format, axis.tick_labels.number_format_is_linked = "0%", False
    axis.format.line.fill.background()
    axis.major_tick_mark = chart.category_axis.major_tick_mark = XL_TICK_MARK.NONE
    return chart


def _bars(slide: Any, bars: Bars) -> None:
    data = CategoryChartData(number_format="0%")
    data.categories = list(map(_cell_text, bars.labels))
    data.add_series(bars.series.label, _numbers(bars.series.values))
    box = _box(1.9, min(5.0, 1.2 + 0.7 * len(bars.labels)))
    chart = _chart(slide, XL_CHART_TYPE.BAR_CLUSTERED, data, box)
    chart.category_axis.reverse_order = True
    chart.plots[0].gap_width, chart.plots[0].vary_by_categories = 60, False
    drawn = chart.series[0]
    for place, colour in enumerate(bars.colours):
        drawn.points[place].format.fill.solid()
        drawn.points[place].format.fill.fore_color.rgb = _colour(colour)
        drawn.points[place].format.fill.fore_color.brightness = 0.55  # for the dark labels on it
    labels = drawn.data_labels
    labels.show_value, labels.position = True, XL_LABEL_POSITION.INSIDE_BASE
    labels.number_format, labels.number_format_is_linked = "0%", False
    _add_intervals(drawn, bars.series)


def _lines(slide: Any, lines: Lines, height_in: float = 5.0) -> None:
    count = max(len(series.values) for series in lines.series)
    data = CategoryChartData(number_format="0%")
    data.categories = lines.dates or [f"{second} s" for second in range(count)]
    edges = []
    for series in lines.series:
        data.add_series(_cell_text(series.label), _numbers(series.values))
        if not np.isnan(series.low).all():
            edges += [(series, "low"), (series, "high")]
    for series, end in edges:
        data.add_series(f"95% {end}", _numbers(getattr(series, end)))
    chart = _chart(slide, XL_CHART_TYPE.LINE, data, _box(1.9, height_in))
    chart.has_legend = True
    chart.legend.position, chart.legend.include_in_layout = XL_LEGEND_POSITION.TOP, False
    styles = [(own.colour, 3.0) for own in lines.series] + [(own.colour, 0.5) for own, _ in edges]
    for drawn, (colour, width_pt) in zip(chart.series, styles, strict=True):
        drawn.smooth = False
        drawn.format.line.color.rgb, drawn.format.line.width = _colour(colour), Pt(width_pt)
    _fix_plot_area(chart)


class _Deck:
    def __init__(self, view: View) -> None:
        self._view, self.file = view, Presentation()
        self.file.slide_width, self.file.slide_height = Inches(WIDTH_IN), Inches(HEIGHT_IN)
        about = self.file.core_properties
        about.title, about.category = "Ad attention report", DECK_MARK
        about.author = about.last_modified_by = about.comments = ""

    def slide(self, title: str, lead: str = "", layout: int = _TITLE_ONLY) -> Any:
        slide = self.file.slides.add_slide(self.file.slide_layouts[layout])
        heading = slide.shapes.title
        heading.left, heading.top, heading.width, heading.height = _box(0.3, 0.9)
        _write(heading.text_frame, [title], 28 if len(title) < 65 else 20)
        heading.text_frame.vertical_anchor = MSO_ANCHOR.BOTTOM
        heading.text_frame.paragraphs[0].runs[0].font.bold = True
        if lead:
            _write(slide.shapes.add_textbox(*_box(1.2, 0.7)).text_frame, [lead], 16, SOFT)
        footer = " · ".join(filter(None, [self._view.subject, self._view.scope]))
        _write(slide.shapes.add_textbox(*_box(7.0, 0.3)).text_frame, [footer], 11, SOFT)
        return slide

    def bullets(self, title: str, lead: str, lines: list[str], warnings: int = 0) -> None:
        """The first lines, so many as `warnings`, stand out."""
        slide = self.slide(title, lead, _WITH_BODY if lines else _TITLE_ONLY)
        if lines:
            body = slide.placeholders[1]
            body.left, body.top, body.width, body.height = _box(2.2 if lead else 1.5, 4.7)
            _write(body.text_frame, lines, 20 if sum(map(len, lines)) < 600 else 15)
            for place, paragraph in enumerate(body.text_frame.paragraphs):
                paragraph.space_after = Pt(6)
                paragraph.runs[0].font.color.rgb = _colour(AMBER if place < warnings else INK)

    def ad(self, ad: Row) -> None:
        lead = f"{percent(ad['starter_attention'])} watched ({text.interval(ad)})."
        lead += "".join(f" It {wording.turn(row)}." for row in ad["turns"])
        slide, strip = self.slide(ad["title"], lead), self._view.strip(ad["ad_id"])
        _lines(slide, self._view.curves[ad["ad_id"]], 3.9 if strip else 5.0)
        for place, (_, jpeg) in enumerate(strip):
            if jpeg:
                room_in = INNER_IN * PLOT_WIDTH / len(strip)
                picture = slide.shapes.add_picture(io.BytesIO(jpeg), 0, Inches(5.85))
                scale = min(Inches(room_in - 0.06) / picture.width, Inches(1.1) / picture.height)
                picture.width, picture.height = (
                    int(scale * n) for n in (picture.width, picture.height)
                )
                middle_in = MARGIN_IN + INNER_IN * PLOT_LEFT + (place + 0.5) * room_in
                picture.left = Inches(middle_in) - picture.width // 2

    def delivery(self) -> None:
        rows = self._view.delivery()
        has_costs = any(row["spend"] is not None for row in rows)
        cells = [["Ad", "Attentive reach", "Attentive frequency", "Spend", "CPM", "Attentive CPM"]]
        cells += [
            [
                *(row["title"], percent(row["attentive_reach"])),
                number(row["attentive_frequency"], 1),
                *(text.money(row, name) for name in ("spend", "cpm", "attentive_cpm")),
            ]
            for row in rows[:MAX_TABLE_ROWS]
        ]
        lead = "An impression is attentive if the viewer looks at the ad for two seconds on end."
        lead += " The workbook has the other ads." * (len(rows) > MAX_TABLE_ROWS)
        slide, count = (
            self.slide("Reach and cost" if has_costs else "Reach", lead),
            3 + 3 * has_costs,
        )
        table = slide.shapes.add_table(len(cells), count, *_box(1.9, 0.4 * len(cells))).table
        for place, column in enumerate(table.columns):
            column.width = Inches(INNER_IN * (0.7 / (count - 1) if place else 0.3))
            for down, row in enumerate(cells):
                frame = table.cell(down, place).text_frame
                _write(frame, [row[place]], 14, INK if down else "#ffffff")
                frame.paragraphs[0].alignment = PP_ALIGN.RIGHT if place else PP_ALIGN.LEFT


def render(view: View) -> bytes:
    deck, analysis, headline = _Deck(view), view.analysis, view.headline
    warnings = [*filter(None, [analysis.about.note]), *headline.caveats]
    found = view.bullets[:MAX_FINDINGS]
    deck.bullets(headline.title, headline.detail, warnings + found, len(warnings))
    if ranking := charts.ranking(analysis):
        lead = "By those who were there when it began. The whiskers are 95% intervals."
        _bars(deck.slide(ranking.title, lead), ranking)
    if view.overlaid:
        _lines(deck.slide(view.overlaid.title, headline.detail), view.overlaid)
    featured = charts.featured(analysis, MAX_ADS)
    for ad in (ad for ad in view.ads if ad["ad_id"] in featured):
        deck.ad(ad)
    bars = charts.of_cuts(analysis)
    cuts = [c for c in view.cuts() if c["name"] in bars and (c["is_named"] or c["is_clear"])]
    for cut in cuts[: max(MAX_CUTS, len(analysis.about.named_cuts))]:
        _bars(deck.slide(bars[cut["name"]].title, cut["verdict"]), bars[cut["name"]])
    if view.trend:
        lead = "A move that stays between the thin lines may be chance."
        _lines(deck.slide(view.trend.title, lead), view.trend)
    if view.ads:
        deck.delivery()
    holds = f"{_TESTED} {wording.robustness(analysis)}"
    deck.bullets("How to read this", "", [*_METHOD, holds] if len(analysis.robustness) else _METHOD)
    file = io.BytesIO()
    deck.file.save(file)
    return file.getvalue()

"""A short deck of the report. Its charts are PowerPoint's own, so that they can be edited."""

import io
import math
from typing import Any

import numpy as np
from pptx import Presentation
from pptx.chart.data import CategoryChartData
from pptx.dml.color import RGBColor
from pptx.enum.chart import XL_CHART_TYPE, XL_LABEL_POSITION, XL_LEGEND_POSITION, XL_TICK_MARK
from pptx.enum.dml import MSO_LINE
from pptx.enum.shapes import MSO_CONNECTOR
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.oxml import parse_xml
from pptx.oxml.ns import nsdecls, qn
from pptx.util import Inches, Pt

from hpe.jobs.report import text, wording
from hpe.jobs.report.charts import BLUE, Bars, Lines, Series
from hpe.jobs.report.exports import DECK_MARK
from hpe.jobs.report.text import Row
from hpe.jobs.report.view import KeyFigure, View

MAX_ADS, MAX_CUTS, MAX_BUYS, MAX_FINDINGS = 4, 3, 2, 8
WIDTH_IN, HEIGHT_IN, MARGIN_IN = 13.333, 7.5, 0.6
INNER_IN = WIDTH_IN - 2 * MARGIN_IN
PLOT_LEFT, PLOT_WIDTH = 0.06, 0.93
"""Of a curve's frame. They are fixed so that the ad's frames line up with its seconds."""
INK, SOFT, RULE, WASH = "#17212e", "#566170", "#dfe3e8", "#f3f6fa"
AMBER, RED = "#8a5300", "#b3261e"
_WITH_BODY, _TITLE_ONLY = 1, 5
_METHOD = [
    "Share watched: of an ad's length, the part for which those who were there when it began "
    "looked at the screen. Leaving the room or changing channel counts against the ad.",
    "In the same slots: the share that an ad would get with the average channel, programme, "
    "daypart, place in the break, length, home and number of earlier viewings.",
    "Figures in brackets are 95% intervals. They cover the chance in which homes and spots were "
    "measured, and not errors of the camera, or homes that are unlike the market.",
    "A difference is called clear only if it passes a test that allows for how many were tried.",
]


def _colour(code: str) -> RGBColor:
    return RGBColor.from_string(code.removeprefix("#"))


def _box(top_in: float, height_in: float, width_in: float = INNER_IN) -> list[Any]:
    return [Inches(inches) for inches in (MARGIN_IN, top_in, width_in, height_in)]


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
        points = (
            f'<c:pt idx="{n}"><c:v>{v:.4f}</c:v></c:pt>'
            for n, v in enumerate(np.nan_to_num(lengths))
        )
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
    data = CategoryChartData(number_format="0%" if bars.is_share else "0.00")
    data.categories = list(map(_cell_text, bars.labels_with_notes))
    data.add_series(bars.series.label, _numbers(bars.series.values))
    box = _box(1.9, min(5.0, 1.6 + 0.8 * len(bars.labels)))
    chart = _chart(slide, XL_CHART_TYPE.BAR_CLUSTERED, data, box)
    chart.category_axis.reverse_order, chart.value_axis.maximum_scale = True, bars.top
    chart.value_axis.visible = chart.value_axis.has_major_gridlines = False
    chart.plots[0].gap_width, chart.plots[0].vary_by_categories = 60, False
    drawn = chart.series[0]
    for place, colour in enumerate(bars.colours):
        drawn.points[place].format.fill.solid()
        drawn.points[place].format.fill.fore_color.rgb = _colour(colour)
        drawn.points[place].format.fill.fore_color.brightness = 0.35  # for the dark labels on it
        label = drawn.points[place].data_label
        raw = (
            ""
            if bars.as_measured is None
            else f" ({text.percent(bars.as_measured[place])} as it ran)"
        )
        _write(label.text_frame, [bars.written[place] + raw], 14)
        label.position, label.text_frame.word_wrap = XL_LABEL_POSITION.INSIDE_BASE, False
    _add_intervals(drawn, bars.series)


def _lines(slide: Any, lines: Lines, height_in: float = 5.0) -> None:
    data = CategoryChartData(number_format="0%")
    data.categories = lines.dates or list(map(str, range(lines.count)))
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
    styles = [(series.colour, 3.0) for series in lines.series] + [
        (edge.colour, 0.5) for edge, _ in edges
    ]
    for drawn, (colour, width_pt) in zip(chart.series, styles, strict=True):
        drawn.smooth = False
        drawn.format.line.color.rgb, drawn.format.line.width = _colour(colour), Pt(width_pt)
    for place in range(len(lines.series), len(styles)):  # the intervals' edges need no legend
        entry = f'<c:idx val="{place}"/><c:delete val="1"/>'
        hidden = parse_xml(f"<c:legendEntry {nsdecls('c')}>{entry}</c:legendEntry>")
        chart.legend._element.insert(1 + place - len(lines.series), hidden)
    if not lines.dates:
        _fix_plot_area(chart)
    for second in lines.falls:
        x = Inches(MARGIN_IN + INNER_IN * (PLOT_LEFT + PLOT_WIDTH * second / lines.count))
        top, bottom = (Inches(1.9 + share * height_in) for share in (0.12, 0.88))
        mark = slide.shapes.add_connector(MSO_CONNECTOR.STRAIGHT, x, top, x, bottom)
        mark.line.color.rgb = _colour(RED)
        mark.line.dash_style = MSO_LINE.DASH
        mark.shadow.inherit = False


def _tiles(slide: Any, figures: list[KeyFigure], top_in: float) -> None:
    width_in = (INNER_IN + 0.15) / max(len(figures), 3)
    for place, figure in enumerate(figures):
        left, *rest = _box(top_in, 1.35, width_in - 0.15)
        tile = slide.shapes.add_textbox(left + Inches(place * width_in), *rest)
        tile.fill.solid()
        tile.fill.fore_color.rgb, tile.text_frame.vertical_anchor = _colour(WASH), MSO_ANCHOR.MIDDLE
        _write(tile.text_frame, [figure.value, figure.label, figure.note], 12, SOFT)
        value, label = (paragraph.runs[0].font for paragraph in tile.text_frame.paragraphs[:2])
        value.size, value.bold, value.color.rgb = Pt(30), True, _colour(BLUE)
        label.size, label.color.rgb = Pt(13), _colour(INK)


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
        _write(heading.text_frame, [title], 28 if len(title) < 50 else 22)
        heading.text_frame.vertical_anchor = MSO_ANCHOR.BOTTOM
        heading.text_frame.paragraphs[0].runs[0].font.bold = True
        if lead:
            _write(slide.shapes.add_textbox(*_box(1.2, 0.7)).text_frame, [lead], 14, SOFT)
        footer = " · ".join(filter(None, [self._view.subject, self._view.scope]))
        _write(slide.shapes.add_textbox(*_box(7.0, 0.3)).text_frame, [footer], 11, SOFT)
        return slide

    def bullets(self, title: str, lines: list[str]) -> None:
        body = self.slide(title, "", _WITH_BODY).placeholders[1]
        body.left, body.top, body.width, body.height = _box(1.5, 5.3)
        _write(body.text_frame, lines, 20 if sum(map(len, lines)) < 850 else 16)
        for paragraph in body.text_frame.paragraphs:
            paragraph.space_after = Pt(8)

    def summary(self) -> None:
        view, headline = self._view, self._view.headline
        slide = self.slide(headline.title, headline.detail)
        _tiles(slide, view.key_figures, 2.2)
        lines = [
            (remark, AMBER) for remark in (view.analysis.about.note, *headline.caveats) if remark
        ]
        for finding in view.recommendations:
            lines += [(finding.advice, BLUE), (finding.text, INK)]
        lines += (
            []
            if view.recommendations
            else [(sentence, INK) for sentence in view.other_findings[:4]]
        )
        frame = slide.shapes.add_textbox(*_box(3.7, 3.2)).text_frame
        _write(frame, [words for words, _ in lines], 15)
        for paragraph, (_, colour) in zip(frame.paragraphs, lines, strict=False):
            font, is_advice = paragraph.runs[0].font, colour == BLUE
            font.color.rgb, font.bold = _colour(colour), is_advice
            font.size, paragraph.space_before = (Pt(18), Pt(10)) if is_advice else (Pt(15), Pt(2))

    def ad(self, ad: Row) -> None:
        lead = (
            " · ".join(f"{figure.label}: {figure.value}" for figure in self._view.figures(ad)) + "."
        )
        lead += "".join(f" It {wording.turn(row)}." for row in ad["turns"])
        slide = self.slide(f"{ad['title']}, second by second", lead)
        strip = self._view.strip(ad["ad_id"])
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


def render(view: View) -> bytes:
    deck, analysis = _Deck(view), view.analysis
    deck.summary()
    if ranking := view.ranking:
        key = "Green is clearly ahead of most, and orange clearly behind. "
        lead = key * (ranking.as_measured is not None) + "The whiskers are 95% intervals."
        _bars(deck.slide(ranking.title, lead), ranking)
    if view.overlaid:
        _lines(deck.slide(view.overlaid.title, view.headline.detail), view.overlaid)
    for by, bars in list(view.buy_charts.items())[:MAX_BUYS]:
        _bars(
            deck.slide(
                bars.title, view.moves.get(by, "No move between these would clearly earn more.")
            ),
            bars,
        )
    for ad in (ad for ad in view.ads if ad["ad_id"] in view.featured(MAX_ADS)):
        deck.ad(ad)
    cuts = [cut for cut in view.cuts if cut["chart"]]
    for cut in cuts[: max(MAX_CUTS, len(analysis.about.named_cuts))]:
        _bars(deck.slide(cut["chart"].title, cut["verdict"]), cut["chart"])
    if view.trend:
        lead = "A move that stays between the thin lines may be chance."
        _lines(deck.slide(view.trend.title, lead), view.trend)
    others = (finding.text for finding in view.findings if finding.kind == "benchmark")
    found = [*others, *view.other_findings, wording.wear_out(analysis)[1]]
    if view.ads:
        deck.bullets("Also found", found[:MAX_FINDINGS])
    deck.bullets("How to read this", [*_METHOD, *filter(None, [wording.robustness(analysis)])])
    file = io.BytesIO()
    deck.file.save(file)
    return file.getvalue()

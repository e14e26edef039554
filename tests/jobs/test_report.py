"""The report and its exports, the overlay, and validation."""

import html
import io
import re

import av
import numpy as np
import openpyxl
import pandas as pd
import pptx
import pytest
from pytest import approx

import hpe
from hpe.jobs.commands.validate import agreement
from hpe.jobs.report import wording, writing
from tests import browsers, scripted
from tests.staging import cli, write

HOSTILE = "=1+1 <script>alert(1)</script> $x^2$ {{7*7}}"
HEBREW = "\u05e9\u05dc\u05d5\u05dd"


def aggregated(folder, log, *recordings):
    made = scripted.make(folder / "store", *recordings)
    return hpe.aggregate(made, ads=log and write(folder / "ads.csv", log)).store


def page(folder, log, *recordings):
    store = aggregated(folder, log, *recordings)
    writing.write(store, store.files)
    return (folder / "store/report.html").read_text(encoding="utf-8")


def headline(text):
    return html.unescape(re.search("<h1.*?>(.*)</h1>", text)[1])


TWO = "ad_id,start,duration,brand\nx,0,6,A\ny,6,6,A"
"""One advertiser's log, which does not tell the places in the break."""
CLEAR = [(f"h{n}", "a" * 6 + ("a" * (1 + n % 2) + "s" * 5)[:6]) for n in range(6)]
CLOSE = [(f"h{n}", "aaaaaaaassss" if n < 4 else "aassssaaaaaa") for n in range(7)]


@pytest.mark.parametrize(
    ("log", "recordings", "expected"),
    [
        (TWO, CLEAR, "Ad x won the most attention"),
        (TWO.replace("6,6,A", "6,6,B"), CLEAR, "The ads cannot be told apart from where they ran"),
        (TWO, CLOSE, "No clear winner"),
        (TWO, [(f"h{n}", "a" * 12) for n in range(5)], "No clear winner"),
        (TWO, [("h", "...aaa...aaa")], "No winner can be named"),
        (TWO, CLEAR[:1], "No winner can be named"),
        (TWO, [(*home, {"household_stated": False}) for home in CLEAR], "No winner can be named"),
        (TWO, [("h", "." * 12)], "Nobody was present during the ads"),
        (TWO, [("h", "a" * 12, {"dark": range(12)})], "No airing could be measured"),
        (None, CLEAR[:1], "No ads to report on"),
    ],
)
def test_the_headline_claims_no_more_than_is_known(in_process, tmp_path, log, recordings, expected):
    text = page(tmp_path, log, *recordings)
    assert not re.search(r"\b(leads|Yes|exposure)\b", text)
    assert headline(text) == expected and not re.search(
        r"\b(nan|None)\b(?!:| under)", re.sub('src=".*?"', "", text)
    )


@pytest.mark.parametrize(
    ("log", "script"), [(None, "aaaa"), (TWO, "." * 12), (TWO, "...aaa...aaa"), (TWO, "a" * 12)]
)
def test_a_deck_with_little_to_show_says_so(in_process, tmp_path, log, script):
    aggregated(tmp_path, log, ("h", script))
    deck = hpe.report(tmp_path / "store", by="week", out=tmp_path / "deck.pptx")
    assert pptx.Presentation(deck).slides[0].shapes.title.text.startswith("No")


def test_an_ad_seen_by_one_home_does_not_win(in_process, tmp_path):
    rows = [f"h{n},{ad},{start},6,A" for n in range(6) for ad, start in (("x", 1), ("y", 7))]
    log = "\n".join(["recording_id,ad_id,start,duration,brand", *rows, "lone,lucky,0,6,A"])
    assert headline(page(tmp_path, log, *CLEAR, ("lone", "a" * 6))) == "Ad x won the most attention"


def test_a_result_that_a_clock_error_would_change_says_so_first(in_process, tmp_path):
    log = "ad_id,start,duration,brand\nx,4,2,A\ny,6,2,A"
    text = page(tmp_path, log, *((f"h{n}", "ssssaassaaaaaaaa") for n in range(8)))
    assert headline(text) == "No safe winner: Ad x leads only if the clocks are right"
    assert re.search('</h1>\\s*<p class="caveat">If the cameras&#39; clocks are 2 s off', text)


def test_one_home_tells_no_story(in_process, tmp_path):
    rows = [f"h{n},x,0,{12 if n else 6}" for n in range(6)]
    log = "\n".join(["recording_id,ad_id,start,duration", *rows, "h1,x,20,12"])
    homes = [(f"h{n}", "a" * 6 if n != 1 else "a" * 9 + "s" * 11 + "a" * 12) for n in range(6)]
    text = page(tmp_path, log, *homes)
    assert not re.search("(loses|gains) viewers|wear out", text)
    assert "Fewer than five homes were seen with the same ad twice" in text


def sittings(name, homes, script, hour):
    """Every other home has its morning on the next day, so a daypart is no count of viewings."""
    starts = [f"2026-03-0{1 + (n % 2 and hour == '07')}T{hour}:00:00+00:00" for n in range(homes)]
    return [
        (f"{name}{n}", script, {"start": start, "utc_offset_s": 0.0, "household_id": f"h{n}"})
        for n, start in enumerate(starts)
    ]


def test_a_difference_that_follows_from_the_mix_is_no_finding(in_process, tmp_path):
    """The good ad runs in one programme and the poor ad in another."""
    rows = [f"s{n},{ad},{at},6,{ad}TV" for n in range(12) for ad, at in (("x", 2), ("y", 12))]
    log = "\n".join(["recording_id,ad_id,start,duration,programme", *rows])
    store = aggregated(tmp_path, log, *sittings("s", 12, "a" * 10 + "s" * 10 + "a" * 9, 21))
    found = hpe.analyse(store, by="programme")
    pairs = found.cut_comparisons.query("by == 'programme'")
    assert pairs[["clear", "separable"]].values.tolist() == [[False, False]]
    assert not wording.findings(found)


def test_a_cut_that_only_mirrors_the_dayparts_is_no_finding(in_process, tmp_path):
    rows = [
        f"{at}{n},x,2,6,{show}" for n in range(12) for at, show in (("e", "Film"), ("m", "News"))
    ]
    log = "\n".join(["recording_id,ad_id,start,duration,programme", *rows])
    homes = sittings("e", 12, "a" * 10, 21) + sittings("m", 12, "s" * 10 + "a" * 10, "07")
    found = hpe.analyse(aggregated(tmp_path, log, *homes), by="programme")
    assert found.cut_comparisons.set_index("by").clear.to_dict() == {
        "programme": False,
        "daypart": True,
    }
    assert [own.subject for own in wording.findings(found)] == ["daypart"]


def test_a_lead_that_is_owed_to_the_daypart_is_none(in_process, tmp_path):
    """Every ad is watched in the evening and none in the morning, when y mostly runs."""
    spots = [("e", "x", 2), ("e", "x", 8), ("e", "x", 14), ("e", "y", 20)]
    spots += [("m", "y", 2), ("m", "y", 8), ("m", "y", 14), ("m", "x", 20)]
    rows = [f"{sitting}{n},{ad},{at},4" for n in range(8) for sitting, ad, at in spots]
    homes = sittings("e", 8, "a" * 28, 21) + sittings("m", 8, "s" * 28 + "a" * 28, "07")
    log = "\n".join(["recording_id,ad_id,start,duration", *rows])
    found = hpe.analyse(aggregated(tmp_path, log, *homes))
    assert found.comparisons[["difference", "raw_difference"]].values.tolist() == [
        approx([0, 0.5], abs=0.04)
    ]
    assert wording.headline(found).title == "No clear winner"


def test_each_ad_without_a_rate_has_its_own_reason(in_process, tmp_path):
    log = "ad_id,start,duration\nseen,0,4\nempty,8,3\ndark,15,3\nlate,60,3"
    text = page(tmp_path, log, ("h", "aaaaa" + "." * 15, {"dark": range(14, 20)}))
    assert dict(reversed(own) for own in re.findall(r"whose airings (.*):\nAd (\w+)", text)) == {
        "empty": "were measured, and nobody was in the room",
        "dark": "aired while the room could not be seen",
        "late": "fell outside the footage",
    }


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ([{"town": "Ely"}] * 5 + [{"town": "Rye"}] * 4, ["Ely"]),
        ([{"town": t} for t in ["Ely"] * 5 + list("ABCDE")], ["(smaller groups)", "Ely"]),
        ([{"town": "Ely"}] * 5 + [{}] * 5, ["(not given)", "Ely"]),
        ([{"town": "home0"}] * 5, []),
        ([{"town": "Ely", "household_id": "one"}] * 5, []),
        ([{"town": "Ely", "household_stated": False}] * 5, []),
    ],
)
def test_a_manifests_value_shows_only_if_five_homes_share_it(
    in_process, tmp_path, stated, expected
):
    def described(own):
        columns = {name: value for name, value in own.items() if name != "town"}
        return columns | {"segments": {"town": own["town"]} if "town" in own else {}}

    homes = [(f"home{n}", "a" * 12, described(own)) for n, own in enumerate(stated)]
    found = hpe.analyse(aggregated(tmp_path, TWO, *homes), by="town")
    assert found.breakdowns.query("by == 'town'").value.tolist() == expected
    assert set(found.ad_breakdowns.query("by == 'town'").value) <= set(expected)


def test_homes_with_a_problem_are_named_to_the_operator_alone(in_process, tmp_path):
    text = page(tmp_path, TWO, *CLEAR, ("the-smiths", "a" * 12, {"dark": range(4)}))
    assert "dark or covered (1)" in text
    files = [tmp_path / "store/report.html", *(tmp_path / "store/exports").iterdir()]
    assert not any("smiths" in path.read_text(encoding="utf-8") for path in files)
    assert re.search(
        "the-smiths +dark or covered +[-\\d]+ +33%", cli("status", tmp_path / "store").stdout
    )


def test_names_stay_text(in_process, tmp_path):
    text = page(
        tmp_path,
        f"ad_id,start,duration,name,brand\n007,0,6,{HOSTILE},A\n8,6,6,\u202e{HEBREW} 2,A",
        *((*home, {"segments": {HOSTILE: f"{HOSTILE}!"}}) for home in CLEAR),
    )
    assert "<script" not in text and html.escape(HOSTILE) in text
    assert "\u202e" not in text and text.count(HEBREW) == text.count(f"{HEBREW} 2\u2069") > 0
    hpe.report(tmp_path / "store", by=HOSTILE, compare=["007", "8"], out=tmp_path / "r.pptx")
    slides = pptx.Presentation(tmp_path / "r.pptx").slides
    charts = [shape.chart for slide in slides for shape in slide.shapes if shape.has_chart]
    embedded = [io.BytesIO(chart.part.chart_workbook.xlsx_part.blob) for chart in charts]
    books = [openpyxl.load_workbook(file) for file in (tmp_path / "r.xlsx", *embedded)]
    assert [cell.value for cell in books[0]["ads"][2][:2]] == ["007", HOSTILE]
    cells = [cell for book in books for sheet in book for row in sheet for cell in row]
    assert len(books) == 6 and not any(cell.data_type == "f" for cell in cells)
    assert HOSTILE in slides[0].shapes.title.text
    assert html.escape(HOSTILE) in (tmp_path / "r-charts/ad-01-007.svg").read_text(encoding="utf-8")
    assert pd.read_csv(tmp_path / "r-exports/ads.csv").name[0] == f"'{HOSTILE}"
    assert f"'{HOSTILE}!" in set(pd.read_csv(tmp_path / "r-exports/breakdowns.csv").value)


@pytest.mark.parametrize("browser", browsers.PROGRAMS)
def test_the_demos_report_in_a_browser(demo, tmp_path, browser):
    for seen in browsers.measured(browser, demo / "store/report.html", tmp_path, 375, 1280):
        assert seen["overflow"] <= 0 and seen["charts"] == 3 and seen["key_figures"] < 800
    assert not re.search(
        r'(src|href)="(?!data:|#)', (demo / "store/report.html").read_text(encoding="utf-8")
    )


def test_500_ads_stay_usable(in_process, tmp_path):
    rng = np.random.default_rng(0)
    homes = [(f"h{n}", "".join(rng.choice(["aa", "ss"], 750))) for n in range(5)]
    text = page(
        tmp_path,
        "ad_id,start,duration,brand\n" + "\n".join(f"ad{n},{3 * n},3,A" for n in range(500)),
        *homes,
    )
    (seen,) = browsers.measured("chromium", tmp_path / "store/report.html", tmp_path, 1280)
    assert seen["charts"] == 24 and seen["height"] < 12_000 and len(text) < 3e5
    assert len(pd.read_csv(tmp_path / "store/exports/ads.csv")) == 500 and "24 of the 500" in text


def frames_of(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="bgr24").astype(int) for frame in video.decode(video=0)]


def test_overlay_draws_a_stretch_and_blurs_on_request(demo, tmp_path):
    faces = hpe.Store(demo / "store").of_recording("faces", "home1").query("t_s == 1")
    face = faces.loc[faces.h.idxmax()]
    x, y, w, h = face[["x", "y", "w", "h"]].astype(int)
    for name, flags in ("plain", []), ("blurred", ["--blur"]):
        assert (
            cli(
                "overlay",
                demo / "store",
                "home1",
                "--out",
                tmp_path / f"{name}.mp4",
                "--start",
                1,
                "--end",
                3,
                *flags,
            ).returncode
            == 0
        )
    plain, blurred = frames_of(tmp_path / "plain.mp4"), frames_of(tmp_path / "blurred.mp4")
    assert len(plain) == 30
    seconds = hpe.Store(demo / "store").viewer_seconds.query(
        "recording_id == 'home1' and second == 1"
    )
    left, top = seconds.loc[(seconds.x - x).abs().idxmin(), ["body_x", "body_y"]].astype(int)
    tag = plain[0][top - 16 : top - 3, left + 1 : left + 50]
    assert (tag[..., 1] > tag[..., 2] + 50).mean() > 0.4  # green, for attentive

    def detail(frame):
        return np.median(np.abs(np.diff(frame[y + 4 : y + h - 4, x + 4 : x + w - 4, 1], 2, axis=0)))

    assert detail(blurred[0]) < detail(plain[0]) / 3
    # The wall is blurred too, since someone who was never detected could be anywhere.
    wall = np.s_[30 : int(seconds.body_y.min()) - 25, :, 1]
    edges = [(np.abs(np.diff(f[0][wall], 2, axis=1)) > 12).mean(axis=1) for f in (plain, blurred)]
    assert np.median(edges[1]) < np.median(edges[0]) / 5


def test_overlay_does_not_write_over_a_recording(demo):
    with pytest.raises(hpe.HpeError, match="is a recording"):
        hpe.overlay(demo / "store", "home1", demo / "home2.mp4")


def test_agreement_by_arithmetic():
    coded = pd.Series(["attentive"] * 6 + ["away"] * 4)
    found = pd.Series(["attentive"] * 5 + ["away"] * 3 + ["attentive"] * 2)
    expected = {
        "seat_seconds": 10,
        "accuracy": 0.7,
        "sensitivity": 5 / 6,
        "specificity": 0.5,
        "kappa": 0.16 / 0.46,
    }
    assert agreement(coded, found) == approx(expected)


def test_validation_counts_a_viewer_in_no_seat_against_the_rate(in_process, tmp_path):
    hpe.aggregate(scripted.make(tmp_path / "store", ("r", "aass", "." * 4, "aaaa")))
    rows = [
        f"r,{second},0,215,220,{state},007"
        for second, state in enumerate(["attentive", "away", "away", "away"])
    ]
    truth = write(
        tmp_path / "truth.csv", "\n".join(["recording_id,second,seat,x,y,state,ad_id", *rows])
    )
    found = hpe.validate(tmp_path / "store", truth)
    assert (found.overall["accuracy"], found.overall["seconds_in_no_seat"]) == (0.75, 4)
    assert found.ads.values.tolist() == [["007", 0.25, 0.75, 0.5]]
    assert "kappa" in cli("validate", tmp_path / "store", "--truth", truth).stdout

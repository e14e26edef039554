"""The report and its exports, the overlay, and validation."""

import html
import json
import os
import re
import shutil
import subprocess

import av
import numpy as np
import openpyxl
import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.jobs.commands.validate import agreement
from tests import scripted
from tests.conftest import need
from tests.staging import cli, write

HOSTILE = "=1+1 <script>alert(1)</script> $x^2$ {{7*7}}"


def page(folder, log, *recordings):
    hpe.aggregate(
        scripted.make(folder / "store", *recordings), ads=log and write(folder / "ads.csv", log)
    )
    hpe.report(folder / "store")
    return (folder / "store/report.html").read_text(encoding="utf-8")


def headline(text):
    return html.unescape(re.search("<h1>(.*)</h1>", text)[1])


TWO = "ad_id,start,duration\nx,0,6\ny,6,6"
CLEAR = [(f"h{n}", "a" * 6 + ("a" * (1 + n % 2) + "s" * 5)[:6]) for n in range(6)]
CLOSE = [(f"h{n}", "aaaaaaaassss" if n < 4 else "aassssaaaaaa") for n in range(7)]


@pytest.mark.parametrize(
    ("log", "recordings", "expected"),
    [
        (TWO, CLEAR, "Ad x won the most attention"),
        (TWO, CLOSE, "No clear winner: Ad x leads, but not surely"),
        (TWO, CLEAR[:1], "No winner can be named"),
        (TWO, [(*home, {"household_stated": False}) for home in CLEAR], "No winner can be named"),
        (TWO, [("h", "." * 12)], "Nobody was present during the ads"),
        (TWO, [("h", "a" * 12, {"dark": range(12)})], "No airing could be measured"),
        (None, CLEAR[:1], "No ads to report on"),
    ],
)
def test_the_headline_claims_no_more_than_is_known(in_process, tmp_path, log, recordings, expected):
    text = page(tmp_path, log, *recordings)
    assert headline(text) == expected and not re.search(
        r"\b(nan|None)\b(?!:| under)", re.sub('src=".*?"', "", text)
    )


def test_an_ad_seen_by_one_home_does_not_win(in_process, tmp_path):
    rows = [f"h{n},{ad},{start},6" for n in range(6) for ad, start in (("x", 1), ("y", 7))]
    log = "\n".join(["recording_id,ad_id,start,duration", *rows, "lone,lucky,0,6"])
    assert headline(page(tmp_path, log, *CLEAR, ("lone", "a" * 6))) == "Ad x won the most attention"


def test_names_stay_text(in_process, tmp_path):
    text = page(
        tmp_path,
        f"ad_id,start,duration,name\n007,0,6,{HOSTILE}",
        (HOSTILE, "a" * 6, {"dark": [1], "segments": {HOSTILE: HOSTILE}}),
    )
    assert "<script" not in text and html.escape(HOSTILE) in text
    book = openpyxl.load_workbook(tmp_path / "store/report.xlsx")
    assert [cell.value for cell in book["ads"][2][:2]] == ["007", HOSTILE]
    assert not any(cell.data_type == "f" for sheet in book for row in sheet for cell in row)
    assert pd.read_csv(tmp_path / "store/exports/ads.csv").name.item() == f"'{HOSTILE}"


def in_chromium(report, folder, width):
    """Show the page in a frame of that width, and return what a script there measures."""
    need(shutil.which("chromium"), "chromium on the PATH")
    script = """const page = document.querySelector("iframe").contentDocument;
        const root = page.documentElement;
        document.title = JSON.stringify({overflow: root.scrollWidth - root.clientWidth,
          charts: [...page.images].filter(image => image.naturalWidth).length,
          first_bar: page.querySelector(".band").getBoundingClientRect().bottom,
          height: root.scrollHeight})"""
    source = html.escape(report.read_text(encoding="utf-8"))
    frame = f'<iframe width="{width}" height="800" srcdoc="{source}"></iframe>'
    (folder / "frame.html").write_text(
        f"<meta charset=utf-8>{frame}<script>onload = () => {{{script}}}</script>", encoding="utf-8"
    )
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--user-data-dir={folder / 'profile'}",
    ]
    shown = subprocess.run(
        ["chromium", *arguments, (folder / "frame.html").as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    return json.loads(re.search("<title>(.*?)</title>", shown.stdout)[1])


@pytest.mark.parametrize("width", [375, 1280])
def test_the_demos_report_in_a_browser(demo, tmp_path, width):
    seen = in_chromium(demo / "store/report.html", tmp_path, width)
    assert (seen["overflow"], seen["charts"]) == (0, 3) and seen["first_bar"] < 800
    assert not re.search(
        r'(src|href)="(?!data:|#)', (demo / "store/report.html").read_text(encoding="utf-8")
    )


def test_500_ads_stay_usable(in_process, tmp_path):
    rng = np.random.default_rng(0)
    homes = [(f"h{n}", "".join(rng.choice(["aa", "ss"], 750))) for n in range(5)]
    text = page(
        tmp_path,
        "ad_id,start,duration\n" + "\n".join(f"ad{n},{3 * n},3" for n in range(500)),
        *homes,
    )
    seen = in_chromium(tmp_path / "store/report.html", tmp_path, 1280)
    assert seen["charts"] == 500 and seen["height"] < 12_000 and len(text) < 8e6


def frames_of(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="bgr24").astype(int) for frame in video.decode(video=0)]


def test_overlay_draws_a_stretch_and_blurs_on_request(demo, tmp_path):
    face = hpe.Store(demo / "store").of_recording("faces", "home1").query("t_s == 1").iloc[0]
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
    assert len(plain) == 20
    seconds = hpe.Store(demo / "store").viewer_seconds.query(
        "recording_id == 'home1' and second == 1"
    )
    left, top = seconds.loc[(seconds.x - x).abs().idxmin(), ["body_x", "body_y"]].astype(int)
    tag = plain[0][top - 16 : top - 3, left + 1 : left + 50]
    assert (tag[..., 1] > tag[..., 2] + 50).mean() > 0.4  # green, for attentive

    def detail(frame):
        return np.median(np.abs(np.diff(frame[y + 4 : y + h - 4, x + 4 : x + w - 4, 1], 2, axis=0)))

    assert detail(blurred[0]) < detail(plain[0]) / 3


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

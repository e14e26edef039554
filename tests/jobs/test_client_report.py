"""One client's report of a campaign with known effects: what it finds, and what it never shows."""

import io
import logging
import re
import shutil
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pptx
import pypdf
import pytest
from PIL import Image
from pytest import approx
from typer.testing import CliRunner

import hpe
from hpe.jobs.cli import app
from hpe.jobs.report import scenes, wording
from hpe.jobs.report.figures import TABLES
from tests import browsers, campaign, scripted, staging
from tests.campaign import BETTER, ZAP_S, ZAPPED

HOMES = 40


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe.jobs.commands.nightly.Pool", scripted.InProcess)
        folder = tmp_path_factory.mktemp("campaign")
        return campaign.make(folder, HOMES, brands=3, each=4, days=2, lengths_s=(10, 12))


@pytest.fixture(scope="module")
def creatives(tmp_path_factory):
    """In each second of the zapped ad, the picture's grey is 20 times that second."""
    folder = tmp_path_factory.mktemp("creatives")
    pictures = [np.full((90, 160, 3), 20 * (n // 4), np.uint8) for n in range(40)]
    for ad_id in ZAPPED, "BOR-0":
        staging.film(folder / f"{ad_id}.mp4", pictures, fps=4)
    (folder / f"{BETTER}.mp4").write_bytes(b"not a video")
    Image.new("RGB", (16, 9)).save(folder / f"{ZAPPED}.jpg")
    return folder


@pytest.fixture(scope="module")
def acme(store):
    return hpe.analyse(store, brand="acme")


@pytest.fixture(scope="module")
def sent(store, creatives, tmp_path_factory):
    """A folder that held a rival's report, and now has Acme's page and deck in its place."""
    folder = tmp_path_factory.mktemp("sent")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe.jobs.report.writing.MAX_ADS_WITH_PICTURES", 2)
        for brand, name in ("Borealis", "r.html"), ("Acme", "r.html"), ("Acme", "r.pptx"):
            hpe.report(store.files.location, brand=brand, creatives=creatives, out=folder / name)
    return folder


def test_it_finds_the_known_effects_and_nothing_else(acme):
    assert wording.headline(acme).title == "Acme Surf won the most attention"
    assert {(own.kind, own.subject) for own in wording.findings(acme)} == {
        *(("ahead_of", BETTER), ("cut", "daypart"), ("move", "daypart")),
        *(("behind", ZAPPED), ("zapped", ZAPPED), ("fall", ZAPPED)),
    }
    assert acme.turns[["ad_id", "second"]].values.tolist() == [[ZAPPED, ZAP_S]]
    assert acme.standings.ahead_of.fillna("").tolist() == ["2 to 4", "4", "4", ""]
    assert not acme.ad_wear_out.clear.any()


def test_a_brand_without_effects_has_only_the_daypart(store):
    found = hpe.analyse(store, brand="Borealis")
    assert wording.headline(found).title == "No clear winner"
    assert {own.subject for own in wording.findings(found)} == {"daypart"}
    assert not wording.robustness(found)


def texts(path):
    """All the text of a file, and of the files zipped inside it."""

    def of(content):
        if not zipfile.is_zipfile(io.BytesIO(content)):
            return re.sub('src="data:.*?"', "", content.decode("utf-8", "replace"))
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return "".join(of(archive.read(name)) for name in archive.namelist())

    return path.name + of(path.read_bytes())


def test_no_file_names_a_rival_a_home_or_a_panellist(sent):
    files = [path for path in sent.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".html", ".pptx", ".xlsx", ".csv", ".png", ".svg"}
    secrets = re.compile(
        r"borealis|cinnabar|\b(bor|cin)-\d|home-0|panellist|contact", re.IGNORECASE
    )
    assert [path.name for path in files if secrets.search(texts(path))] == []
    assert all("Acme Surf" in texts(sent / name) for name in ("r.html", "r.pptx", "r.xlsx"))


def test_spend_and_reach_are_the_brands_own(store, acme):
    log = pd.read_csv(store.files.path("../ads.csv")).query("brand == 'Acme'")
    spent = log.cost.str.removeprefix("£").astype(float)
    total, surf = acme.spend.iloc[0], acme.spend.set_index("ad_id").loc[BETTER]
    assert (total.currency, total.spend) == ("GBP", spent.sum())
    assert total.cpm == approx(1000 * spent.sum() / log.impressions.sum())
    rows = store.exposures.query("ad_id == @ZAPPED")
    attended = np.average(rows.attended, weights=rows.weight)
    assert acme.spend.set_index("ad_id").attentive_cpm[ZAPPED] == approx(5.1 / attended)
    assert surf.cpm == 5
    weights = store.sessions.groupby("household_id").weight.first()
    days = (
        store.sessions[store.sessions.date.isin(rows.date)].groupby("household_id").date.nunique()
    )
    weights = weights[days.index[days >= 0.75 * days.median()]]
    seen = rows[rows.attended & rows.household_id.isin(weights.index)]
    counts = seen.groupby("household_id").airing_id.nunique()
    reach = acme.reach.set_index("ad_id").loc[ZAPPED]
    assert reach.attentive_reach == approx(weights[counts.index].sum() / weights.sum())
    assert reach.attentive_frequency == approx(np.average(counts, weights=weights[counts.index]))


def share_watched(airings):
    return (airings.starter_attentive_s @ airings.weight) / (airings.starter_s @ airings.weight)


def test_conditions_select_the_ads_and_the_benchmark_alike(store):
    where = {"Region": "north", "daypart": "Prime Time", "channel": ["TV1", "TV2"], "length": 10}
    found = hpe.analyse(store, brand="Acme", where=where, by=["week", "programme"])
    north = store.recordings.query("region == 'North'").session_id
    rows = store.airings.query("daypart == 'prime time' and duration_s == 10")
    rows = rows[rows.session_id.isin(north)]
    expected = {
        ad: share_watched(own) for ad, own in rows.query("brand == 'Acme'").groupby("ad_id")
    }
    assert found.ads.set_index("ad_id").starter_attention.to_dict() == approx(expected)
    others = share_watched(rows.query("brand != 'Acme'"))
    assert found.benchmark.starter_attention.tolist() == approx([others, others])
    cuts = found.breakdowns.set_index(["by", "value"]).starter_attention
    assert cuts["programme", "News"] == approx(
        share_watched(rows.query("brand == 'Acme' and programme == 'News'"))
    )
    assert cuts["week"].index.tolist() == ["2026-03-02"] and found.about.homes == HOMES / 2


def test_selecting_everything_gives_the_figures_of_the_stored_tables(store):
    whole, selected = hpe.analyse(store), hpe.analyse(store, where="source=log")
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(whole, name), getattr(selected, name), obj=name)
    for name, keys in ("ad_metrics", ["ad_id"]), ("ad_seconds", ["ad_id", "second"]):
        stored = store.table(name).set_index(keys)
        own = getattr(whole, name.replace("ad_metrics", "ads")).set_index(keys)
        pd.testing.assert_frame_equal(own.loc[stored.index, stored.columns], stored)
    assert "contact" not in set(whole.breakdowns.by) | set(whole.ad_breakdowns.by)


def test_one_rival_alone_is_no_benchmark(store):
    assert hpe.analyse(store, brand=["Acme", "Borealis"]).benchmark.empty


def test_a_named_comparison_stands_alone(store, acme):
    def width(found):
        pair = found.comparisons.set_index(["a", "b"]).loc[BETTER, "ACM-2"]
        return pair.difference_high - pair.difference_low

    named = hpe.analyse(store, compare=["acme kitchen", BETTER])
    alone = hpe.analyse(store, where={"ad_id": [BETTER, "ACM-2"]})
    assert width(named) == approx(width(alone), rel=0.1)
    assert "tested alone" in wording.headline(named).detail
    assert width(named) < width(acme) < width(hpe.analyse(store))
    assert wording.headline(named).title == "Acme Surf is watched more than Acme Kitchen"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"brand": "Acne"}, "has brand 'Acne'. There are: Acme, Borealis, Cinnabar."),
        ({"brand": ""}, "has no value"),
        ({"brand": []}, "has no value"),
        ({"where": "region"}, "not of the form COLUMN=VALUE"),
        ({"where": "regoin=North"}, "There is no column 'regoin'"),
        ({"where": "contact=Panellist 1"}, "Fewer than 5 known homes"),
        ({"where": "household_id=home-0001"}, "never singles out a home"),
        ({"by": "Session ID"}, "never singles out a home"),
        ({"brand": "Acme", "where": "ad_id=BOR-0"}, "all of those conditions together"),
        ({"brand": "Acme", "compare": [BETTER, "BOR-0"]}, "no ad with the id or name 'BOR-0'"),
        ({"compare": [BETTER]}, "1 were named"),
        ({"creatives": "no/such/folder"}, "not a folder of creatives"),
    ],
)
def test_a_bad_selection_is_refused_and_writes_nothing(store, tmp_path, options, message):
    with pytest.raises(hpe.HpeError, match=re.escape(message)):
        hpe.report(store.files.location, out=tmp_path / "r.html", **options)
    assert not list(tmp_path.iterdir())


def test_the_frames_are_those_of_their_seconds(creatives, sent):
    frames = scenes.read(creatives, [(ZAPPED, 0, 10), (BETTER, 0, 10), ("ACM-2", 0, 12)])
    greys = [np.mean(Image.open(io.BytesIO(jpeg))) for jpeg in frames.pop(ZAPPED).values()]
    assert greys == approx(20 * np.arange(10), abs=4) and not frames
    page = (sent / "r.html").read_text(encoding="utf-8")
    shown = re.findall(r'alt="The ad at second (\d+)"', page)
    assert list(map(int, shown)) == [0, 2, 4, 5, 7, 9, ZAP_S]


def test_the_decks_charts_hold_the_figures(sent, acme):
    slides = list(pptx.Presentation(sent / "r.pptx").slides)
    charts = [shape.chart for slide in slides for shape in slide.shapes if shape.has_chart]
    assert len(slides) <= 12 and len(charts) >= 6
    expected = [*acme.ads.adjusted_attention, acme.benchmark.adjusted_attention[0]]
    assert charts[0].series[0].values == approx(expected, abs=1e-4)
    book = openpyxl.load_workbook(io.BytesIO(charts[0].part.chart_workbook.xlsx_part.blob))
    assert book.active["A2"].value == "1. Acme Surf (10 s)"


@pytest.mark.parametrize("browser", browsers.PROGRAMS)
def test_the_page_fits_a_phone_and_a_desktop(sent, tmp_path, browser):
    for seen in browsers.measured(browser, sent / "r.html", tmp_path, 360, 820, 1280):
        assert seen["overflow"] <= 0 and seen["charts"] == 4 and seen["bar_width"] > 0.35
        assert seen["key_figures"] < 800


def test_the_page_prints_whole_in_a_few_pages(sent, tmp_path):
    pages = pypdf.PdfReader(browsers.printed(sent / "r.html", tmp_path)).pages
    words = " ".join(page.extract_text() for page in pages)
    assert len(pages) <= 7 and words.count("Attentive seconds") == 4 + 1
    assert f"Page {len(pages)} of {len(pages)}" in words


def test_forgetting_a_home_erases_every_kind_of_report_file(
    store, sent, tmp_path, in_process, monkeypatch
):
    for name in ("handlers", "propagate", "level"):  # the command line sets these for good
        monkeypatch.setattr(logging.getLogger("hpe"), name, getattr(logging.getLogger("hpe"), name))
    copy = shutil.copytree(store.files.path(""), tmp_path / "store")
    shutil.copytree(sent, copy / "clients")
    Image.new("RGB", (2, 2)).save(copy / "clients/r-charts/logo.png")
    options = "--where ad_id=ACM-0 --where ad_id=ACM-2 --compare ACM-0 ACM-2 --by region"
    done = CliRunner().invoke(app, ["report", str(copy), "--brand", "Acme", *options.split()])
    (page,) = copy.glob("reports/acme-*/report.html")
    assert str(page) in done.stdout and (page.parent / "charts/compared.png").exists()
    hpe.forget(copy, "home-0003")
    left = [path.name for path in (copy / "clients").rglob("*") if path.is_file()]
    assert left == ["logo.png"] and not (copy / "reports").exists()

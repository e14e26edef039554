"""A selection has the airings, the columns and the costs that are its own."""

from pathlib import Path

import pytest

import hpe
from tests import scripted
from tests.jobs.test_client_report import texts
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")

CLIPS = {
    "r": ("ssss", {"ad_id": "R", "brand": "Rival", "title": "Secret launch"}),
    "a": ("aaas", {"ad_id": "A", "brand": "Acme", "title": "Surf"}),
    "b": ("aass", {"ad_id": "B", "brand": "Acme"}),
}


def test_a_manifests_column_belongs_to_its_own_recording(tmp_path):
    files = [
        (f"{home}-{place}", CLIPS[clip][0], {"session_id": f"s{home}", "segments": CLIPS[clip][1]})
        for home in range(6)
        for place, clip in enumerate("rab")
    ]
    store = hpe.aggregate(scripted.make(tmp_path / "store", *files)).store
    shares = hpe.analyse(store).breakdowns.query("by == 'title'").set_index("value")
    assert shares.starter_attention.to_dict() == {
        "Secret launch": 0,
        "Surf": 0.75,
        "(not given)": 0.5,
    }
    assert hpe.analyse(store, where="title=Surf").ads.ad_id.tolist() == ["A"]
    assert hpe.analyse(store, where="title!=Surf").ads.ad_id.tolist() == ["B", "R"]
    hpe.report(tmp_path / "store", brand="Acme", by="title", out=tmp_path / "sent")
    sent = "".join(texts(path) for path in (tmp_path / "sent").rglob("*") if path.is_file())
    assert "Surf" in sent and "Secret" not in sent


@pytest.fixture(scope="module")
def programmes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programmes")
    regions = ["north"] * 5 + ["south"] * 5 + ["island"]
    homes = [(f"h{n}", "a" * 12, {"segments": {"region": own}}) for n, own in enumerate(regions)]
    log = "ad_id,start,duration,programme,brand\nd,0,4,Drama,A\nn,4,4,News,B\nu,8,4,,B"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe.jobs.commands.nightly.Pool", scripted.InProcess)
        store = scripted.make(folder / "store", *homes)
        hpe.aggregate(store, ads=write(folder / "ads.csv", log))
    return store


@pytest.mark.parametrize(
    ("where", "ads", "homes"),
    [
        (["programme!=Drama"], "nu", 11),
        (["Programme != drama", "programme<>News"], "u", 11),
        (["programme=Drama", "programme=News", "programme!=News"], "d", 11),
        (["brand!=A", "region!=north"], "nu", 6),
    ],
)
def test_a_condition_can_leave_a_value_out(programmes, where, ads, homes):
    found = hpe.analyse(programmes, where=where)
    assert ("".join(found.ads.ad_id), found.about.homes) == (ads, homes)


def test_a_report_says_what_it_leaves_out(programmes, monkeypatch):
    monkeypatch.setattr("hpe.jobs.report.writing._chart_files", lambda _: {})
    made = [hpe.report(programmes, where=f"programme{own}Drama") for own in ("=", "!=")]
    assert made[0] != made[1] and "programme other than: " in Path(made[1]).read_text("utf-8")


@pytest.mark.parametrize(
    ("where", "message"),
    [
        *((own, "only = or !=") for own in ("length>=4", "length<=4", "programme~=D", "!brand=A")),
        ({"programme!": "Drama"}, "only = or !="),
        ("programme!=Dramma", "has programme 'Dramma'"),
        ("region!=island", "could identify someone"),
        (["region!=north", "region!=south"], "could identify someone"),
    ],
)
def test_a_condition_that_would_mislead_or_single_out_a_home_is_refused(programmes, where, message):
    with pytest.raises(hpe.HpeError, match=message):
        hpe.analyse(programmes, where=where)


@pytest.mark.parametrize("starts", [["03-31T23:59:50", "04-01T00:00:00"], ["03-31T23:59:50"]])
def test_a_spots_cost_is_in_the_period_in_which_it_aired(tmp_path, starts):
    homes = [(f"h{n}", "a" * 20, {"start": f"2026-{own}+01:00"}) for n, own in enumerate(starts)]
    log = """ad_id,start,duration,brand,cost,impressions
        x,2026-03-31T23:59:52+01:00,4,Acme,100,1000
        y,2026-04-01T00:00:02+01:00,4,Acme,7,1000"""
    store = scripted.make(tmp_path / "store", *homes)
    hpe.aggregate(store, ads=write(tmp_path / "ads.csv", log))

    def spend(**options):
        return hpe.analyse(store, **options).spend.set_index("ad_id").spend.dropna().tolist()

    for brand in None, "Acme":
        assert spend(brand=brand) == [107, 100, 7]
        assert spend(brand=brand, until="2026-03-31") == [100, 100]
        assert spend(brand=brand, since="2026-04-01") == [7, 7]
    assert spend(where="day=2026-03-31") == [100, 100] and spend(where="day=2026-04-01") == [7, 7]
    assert Path(hpe.report(store, since="2026-04-01", brand="Acme")).exists()

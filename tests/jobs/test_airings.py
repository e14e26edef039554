"""What each airing keeps of its log, and what is left unknown."""

import pandas as pd
import pytest

import hpe
from tests import scripted
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")
T = "2026-03-01T20:00"
ON_A = {"start": f"{T}:00+00:00", "channel": "A"}


@pytest.fixture
def aggregate(tmp_path):
    def run(log, *recordings, name="ads.csv", **settings):
        store = scripted.make(tmp_path / "store", *recordings)
        return hpe.aggregate(store, ads=write(tmp_path / name, log), **settings)

    return run


def values(store, *columns):
    rows = store.airings.sort_values(["start_time", "session_id"])[list(columns)]
    return rows.astype(object).where(rows.notna(), None).values.tolist()


def test_an_airing_keeps_its_own_row(aggregate):
    log = f"""Station,ad_id,start,duration,Campaign,Program,Cost,Buy Type,Weight
        A,x,{T}:05Z,5,spring,News,£10,prime,heavy
        A,x,{T}:10Z,5,summer,Film,,,
        A,y,2026-03-01T07:00Z,5,,,,late,"""
    store = aggregate(log, ("one", "a" * 20, ON_A)).store
    columns = ["campaign", "programme", "daypart", "currency", "buy_type", "log_weight"]
    assert values(store, *columns) == [
        [None, None, "morning", None, "late", None],
        ["spring", "News", "prime time", "GBP", "prime", "heavy"],
        ["summer", "Film", "prime time", None, None, None],
    ]
    assert values(store, "channel", "source") == [["A", "log"]] * 3


def test_the_daypart_goes_by_the_homes_own_clock(aggregate):
    home = "one", "a" * 20, ON_A | {"utc_offset_s": -5 * 3600.0}
    store = aggregate("ad_id,start,duration\nx,0,5", home).store
    assert values(store, "daypart", "channel") == [["afternoon", "A"]]


def test_a_new_column_reaches_every_dates_file_without_aggregating_it(aggregate, tmp_path):
    aggregate(f"channel,ad_id,start,duration\nA,x,{T}:05Z,5", ("one", "a" * 20, ON_A))
    later = "two", "a" * 20, ON_A | {"start": "2026-03-05T20:00:00+00:00"}
    done = aggregate("channel,ad_id,start,duration,agency\nA,x,2026-03-05T20:00:05Z,5,Z", later)
    assert done.sessions_aggregated == 1 and not hpe.status(tmp_path / "store")["problems"]
    assert pd.read_parquet(tmp_path / "store/airings").agency.fillna("").tolist() == ["", "Z"]


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        (["", ""], [[None, "unknown"], [None, "unknown"]]),
        (["1", "3"], [[1, "first"], [3, "not first"]]),
        (["2/5", "4 of 4"], [[2, "middle"], [4, "last"]]),
        (["First", "LAST"], [[1, "first"], [None, "last"]]),
        (["centre break", "1"], [[None, "unknown"], [None, "unknown"]]),
    ],
)
def test_one_advertisers_log_does_not_say_what_lay_around_its_spots(aggregate, positions, expected):
    log = f"""channel,ad_id,start,duration,advertiser,Position in break
        A,x,{T}:10Z,5,Acme,{positions[0]}
        A,y,{T}:15Z,5,Acme,{positions[1]}"""
    store = aggregate(log, ("one", "a" * 40, ON_A)).store
    assert values(store, "position", "slot") == expected
    assert store.ad_metrics.programme_gap.isna().all()
    assert set(hpe.analyse(store).slots.slot) == {slot for _, slot in expected}


def test_a_whole_log_gives_positions_and_the_gap_to_the_programme(aggregate):
    log = f"channel,ad_id,start,duration,brand\nA,x,{T}:10Z,5,Acme\nA,y,{T}:15Z,5,Rival"
    store = aggregate(log, ("one", "a" * 10 + "s" * 10 + "a" * 20, ON_A)).store
    assert values(store, "position", "slot") == [[1, "first"], [2, "last"]]
    assert store.ad_metrics.programme_gap.tolist() == [-1, -1]


def test_a_spot_that_sessions_of_two_dates_saw_is_paid_for_once(aggregate):
    log = """channel,ad_id,start,duration,cost,impressions
        A,x,2026-03-02T00:00:05Z,5,900,1000
        A,x,2026-03-02T00:00:25Z,5,100,1000"""
    early = "early", "a" * 20, ON_A | {"start": "2026-03-01T23:59:50+00:00"}
    late = "late", "a" * 30, ON_A | {"start": "2026-03-02T00:00:00+00:00"}
    store = aggregate(log, early, late).store
    assert store.airings.groupby("date").size().tolist() == [1, 2]
    assert store.ad_metrics.cost_per_attentive_s.item() == pytest.approx(1000 / 2000 / 5)
    assert hpe.analyse(store).spend[["spots", "spend"]].values.tolist() == [[2, 1000]] * 2

"""Running a panel: which homes count, zones, and weighting to a population."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import hpe
from hpe.jobs.metrics import raking
from hpe.schemas import zones
from hpe.schemas.errors import InputError
from tests import scripted
from tests.staging import cli, write

pytestmark = pytest.mark.usefixtures("in_process")


def evening(home, day, script="a" * 10, **segments):
    described = {"household_id": home, "start": f"2026-03-{day:02}T20:00:00Z", "segments": segments}
    return f"{home}-{day}", script, described


def log(folder, *rows):
    lines = [f"{ad},2026-03-{day:02}T20:00:00Z,10" for ad, day in rows]
    return write(folder / "ads.csv", "\n".join(["ad_id,start,duration", *lines]))


def test_a_home_that_stops_is_a_problem_and_no_longer_dilutes_reach(tmp_path):
    days = {"daily": range(1, 9), "too": range(1, 9), "also": range(1, 9), "gone": (1, 2)}
    days |= {"missed one": range(1, 8), "weekly": (1, 5)}
    store = scripted.make(tmp_path / "s", *(evening(home, d) for home in days for d in days[home]))
    hpe.aggregate(store, ads=log(tmp_path, ("early", 1), ("late", 6), ("late", 7)))
    done = cli("status", store, "--json", "--check")
    homes = {home["household_id"]: home for home in json.loads(done.stdout)["homes"]}
    assert done.returncode == 3 and cli("status", store).returncode == 0
    assert {
        name: (home["last_seen"], home["problems"])
        for name, home in homes.items()
        if home["problems"]
    } == {"gone": ("2026-03-02", "stopped sending")}
    assert [date["homes"] for date in hpe.status(store)["dates"]] == [6, 5, 4, 4, 5, 4, 4, 3]
    assert hpe.analyse(store).reach.set_index("ad_id").reach[["early", "late"]].tolist() == [1, 1]


def test_nobody_in_a_copy_test_has_stopped(tmp_path):
    store = scripted.make(tmp_path / "s", *(evening(f"h{day}", day) for day in range(1, 9)))
    hpe.aggregate(store)
    assert cli("status", store, "--check").returncode == 0


@pytest.mark.parametrize(
    "text", ["0.5 0 1 0.25", "0,5 0 1 0,25;", "0.5, 0, 1, .25", ".5,0,1,.25", "50% 0% 100% 25%"]
)
def test_a_zone_may_be_typed_in_several_ways(text):
    assert zones.parse(text) == [(0.5, 0, 1, 0.25)]


@pytest.mark.parametrize("text", ["320 0 640 120", "0.5 0 0.4 1", "0 0 1", "nan 0 1 1", "mirror"])
def test_pixels_and_words_are_no_zone(text):
    with pytest.raises(ValueError, match="left top right bottom"):
        zones.parse(text)


def test_a_manifests_zones_come_and_go_without_decoding(tmp_path, clip, no_report):
    def run(header, cell):
        done = hpe.run(write(tmp_path / "m.csv", f"path{header}\n{clip}{cell}"), tmp_path / "s")
        return done.extracted, done.store.sessions.viewers.sum(), done.store.tracks.reason.count()

    assert run("", "") == (1, 1, 0)
    assert run(",ignore", ",0 0 0.1 0.1; 0.2 0.1 0.8 0.9") == run("", "") == (0, 0, 1)
    assert run(",ignore", ",0 0 0.1 0.1") == run(",ignore", ",") == (0, 1, 0)
    with pytest.raises(InputError, match="row 2, column 'ignore'"):
        run(",ignore", ",100 50 300 200")


TARGETS = "Column,Value,Share\nAge,Young,50%\nage,old,50%\nregion,north,70\nregion,south,30"


@pytest.fixture
def skewed(tmp_path):
    """The old watch 8 s and the young 3 s, and the north a second more. The market watches 6.2."""
    counts = {
        ("old", "south"): 14,
        ("old", "north"): 6,
        ("young", "south"): 3,
        ("young", "north"): 2,
    }
    homes = [
        evening(
            f"{age} {region} {n}",
            1,
            ("a" * (3 + 5 * (age == "old") + (region == "north"))).ljust(10, "s"),
            age=age,
            Region=region,
        )
        for (age, region), count in counts.items()
        for n in range(count)
    ]
    return scripted.make(tmp_path / "s", *homes)


def test_raking_recovers_the_markets_rate_and_is_remembered(skewed, tmp_path):
    def rate(**options):
        return hpe.aggregate(skewed, **options).store.ad_metrics.attention_rate.item()

    assert rate(ads=log(tmp_path, ("A", 1))) == approx(0.732)
    assert rate(targets=write(tmp_path / "t.csv", TARGETS), max_weight=8) == approx(0.62, abs=0.002)
    assert hpe.aggregate(skewed).sessions_aggregated == 0 and rate() == approx(0.62, abs=0.002)
    found = hpe.analyse(skewed)
    assert found.panel.panel_share.tolist() == [0.2, 0.8, 0.32, 0.68]
    assert found.panel.weighted_share.tolist() == approx([0.5, 0.5, 0.7, 0.3], abs=0.002)
    weights = hpe.Store(skewed).sessions.weight
    assert found.about.effective_homes == approx(weights.sum() ** 2 / (weights**2).sum())
    hpe.report(skewed)
    assert "The panel beside the population" in (skewed / "report.html").read_text(encoding="utf-8")
    assert rate(targets="") == approx(0.732)


@pytest.mark.parametrize(
    "rows, cause",
    [
        ("age,old,0.5\nage,young,0.4", r"sum to 0\.9"),
        ("age,old,0.5\nage,young,0.3\nage,child,0.2", "No home has age = child"),
        ("age,old,1", r"not among the targets: young north 0 \(young\)"),
        ("income,low,1", "No home has a value for income"),
        ("age,old,0.1\nage,young,0.9", "age = young cannot reach 90%, with 5 of 25 homes"),
    ],
)
def test_an_impossible_target_is_refused_with_its_cause(skewed, tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        hpe.aggregate(
            skewed, targets=write(tmp_path / "t.csv", f"column,value,share\n{rows}"), max_weight=3
        )
    assert set(hpe.aggregate(skewed).store.sessions.weight) == {1}


@given(st.integers(0, 9999))
def test_each_date_meets_the_targets_within_the_cap_or_keeps_the_panels_factors(seed):
    rng = np.random.default_rng(seed)
    shares = {"a": {"x": 0.6, "y": 0.4}, "b": {"p": 0.5, "q": 0.5}}
    panel = pd.DataFrame(
        {
            "weight": rng.uniform(0.3, 3, 200),
            "a": rng.choice(["x", "y"], 200, p=(0.3, 0.7)),
            "b": rng.choice(["p", "q"], 200),
        }
    )
    targets = raking.fit(panel, shares, 3.5)
    tonight = panel[:120]
    weights = pd.Series(raking.of_one_date(tonight, targets, 3.5))
    assert (
        weights.mean() == approx(tonight.weight.mean()) and weights.max() <= 3.5001 * weights.mean()
    )
    assert weights[tonight.a == "x"].sum() / weights.sum() == approx(0.6, abs=0.003)
    alone = [
        raking.of_one_date(panel[panel.a == a][:1].assign(weight=1.0), targets, 3.5) for a in "xy"
    ]
    assert sum(alone[0].values()) > 1 > sum(alone[1].values())

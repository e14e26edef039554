"""Ads that were not placed at random: the report tells the ad from where it ran."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hpe
from benchmarks import campaigns
from benchmarks.campaigns import spots
from hpe.jobs.inputs import creatives
from hpe.jobs.metrics import ads
from hpe.jobs.metrics.claims import OF_ADS
from hpe.jobs.metrics.model import Fit, Model
from hpe.jobs.report import exports, page
from hpe.jobs.report.view import View
from tests import scripted
from tests.staging import write

MOSTLY_NEWS, SELDOM_NEWS = {"News": 0.9, "Film": 0.1}, {"News": 0.1, "Film": 0.9}
DAYS = 4


def rivals(rng, count=60, **columns):
    brands = [
        spots(rng, count, DAYS, brand=own, ad_id=own, **columns) for own in ("Bee", "Cee", "Dee")
    ]
    return pd.concat(brands)


def campaign(strong=(), weak=(), seed=0, count=60, homes=100, each=12, others=()):
    rng = np.random.default_rng(seed)
    own = [
        spots(rng, count, DAYS, brand="Acme", ad_id=name, name=name, **dict(columns))
        for name, columns in (("Strong", strong), ("Weak", weak))
    ]
    logged = pd.concat([*own, *([] if others is None else [rivals(rng, **dict(others))])])
    return campaigns.airings(rng, logged, homes, each)


def reported(folder, rows, effect=0, curve=None, **options):
    store = campaigns.store(folder / "store", rows.assign(chance=rows.chance + effect), curve)
    return View(hpe.analyse(store, brand="Acme", **options))


def said(view, kind):
    return exports.tables(view)["findings"].query("kind == @kind")


def gap(view):
    rows = view.analysis.ads.set_index("ad_id")[["adjusted_attention", "starter_attention"]]
    return (rows.loc["Strong"] - rows.loc["Weak"]).tolist()


@pytest.mark.parametrize("others", [{}, None])
def test_a_better_ad_in_a_worse_programme_wins(tmp_path, others):
    rows = campaign(
        {"programme": MOSTLY_NEWS}, {"programme": SELDOM_NEWS}, count=120, others=others
    )
    view = reported(
        tmp_path, rows, 0.1 * (rows.ad_id == "Strong") - 0.25 * (rows.programme == "News")
    )
    assert gap(view) == approx([0.1, -0.1], abs=0.04)
    assert said(view, "headline").subject.item() == "Strong"
    assert re.search(
        r"was \d+ points behind: \+\d+ from the ads.*favoured Weak", view.headline.detail
    )
    assert view.recommendations[0].advice == "Give Strong more of the airtime."


def test_an_ad_that_is_mostly_first_in_its_break_does_not_win(tmp_path):
    rows = campaign(
        {"slot": {"first": 0.85, "last": 0.15}}, {"slot": {"first": 0.15, "last": 0.85}}
    )
    view = reported(tmp_path, rows, 0.15 * (rows.slot == "first"))
    assert gap(view) == approx([0, 0.1], abs=0.04) and not view.headline.winner
    assert said(view, "cut").subject.tolist() == ["slot"]


def test_an_ad_on_a_channel_that_older_homes_watch_does_not_win(tmp_path):
    rows = campaign(
        {"channel": "One", "lean": 0.9}, {"channel": "Two", "lean": 0}, others={"lean": 0}
    )
    view = reported(tmp_path, rows, 0.4 * rows.older - 0.25)
    assert gap(view) == approx([0, 0.18], abs=0.05) and not view.headline.winner
    assert said(view, "cut").empty


def test_an_ad_that_has_its_slots_to_itself_is_not_ranked(tmp_path):
    rows = campaign({"programme": "Final"}, {"programme": "Repeat"})
    view = reported(tmp_path, rows, 0.4 * (rows.programme == "Final") - 0.2)
    assert view.headline.title == "The ads cannot be told apart from where they ran"
    assert view.analysis.ads.adjusted_attention.isna().all() and not view.headline.winner
    assert view.ranking.title.endswith("as it ran")


def test_one_advertisers_log_in_which_no_programme_recurs_still_finds_the_better_ad(tmp_path):
    rows = campaign(others=None)
    rows = rows.assign(programme="Episode " + rows.spot_id.astype(str), slot="unknown")
    assert reported(tmp_path, rows, 0.12 * (rows.ad_id == "Strong")).headline.winner == "Strong"


@pytest.mark.parametrize(
    ("early", "late", "wear"), [("prime time", "afternoon", 0), ("afternoon", "prime time", 0.08)]
)
def test_wear_out_is_told_from_a_buy_that_moves(tmp_path, early, late, wear):
    rows = campaign(count=80, homes=60)
    has_moved = (rows.brand == "Acme") & (rows.spot_id % 8 > 0)
    rows["daypart"] = rows.daypart.mask(has_moved, np.where(rows.day < DAYS / 2, early, late))
    worn = wear * np.log(rows.viewing) * (rows.brand == "Acme")
    view = reported(tmp_path, rows, 0.25 * (rows.daypart == "prime time") - worn - 0.05)
    assert len(said(view, "wear_out")) == bool(wear)
    assert view.analysis.wear_out_trend.difference.item() == approx(-wear * np.log(10), abs=0.06)


def test_lengths_on_one_curve_are_equal_and_the_longer_is_the_better_buy(tmp_path):
    rows = campaign({"duration_s": 30, "cost": 600.0}, {"duration_s": 15}, count=100)
    view = reported(tmp_path, rows, 0.25, lambda own: -0.017 * own.second)
    assert gap(view) == approx([0, -0.125], abs=0.035) and not view.headline.winner
    assert not view.analysis.benchmark.clear.any()
    assert view.recommendations[0].advice == "Move £11,000 from 15 s ads to 30 s ads."


@pytest.fixture(scope="module")
def dear_prime_time(tmp_path_factory):
    rows = campaign()
    is_prime = rows.daypart == "prime time"
    rows = rows.assign(cost=500.0 + 500 * is_prime, chance=rows.chance - 0.05 + 0.15 * is_prime)
    return rows, campaigns.store(tmp_path_factory.mktemp("prime") / "store", rows)


def test_money_goes_where_attention_is_cheaper_and_spend_adds_up(dear_prime_time):
    rows, store = dear_prime_time
    view = View(hpe.analyse(store, brand="Acme"))
    logged = rows.query("brand == 'Acme'").drop_duplicates("spot_id")
    found = view.analysis
    prices = found.buys.query("by == 'daypart'").set_index("value").filter(like="cost_per")
    true = pd.Series({"afternoon": 500 / 0.45, "prime time": 1000 / 0.6}) / 1500
    assert (prices.iloc[:, 1] < true).all() and (true < prices.iloc[:, 2]).all()
    (move,) = found.moves.query("clear").itertuples()
    earned = (logged.cost / logged.daypart.map(true)).sum()
    gain = 0.1 * logged.cost.sum() * (1 / true["afternoon"] - 1 / true["prime time"]) / earned
    assert (move.from_value, move.to_value) == (
        "prime time",
        "afternoon",
    ) and move.gain_low < gain < move.gain_high
    assert found.buys.groupby("by").spend.sum().tolist() == approx([logged.cost.sum()] * 5)
    assert found.mix.spend.sum() == logged.cost.sum() and found.mix.attentive_s.sum() == approx(
        1000 * earned, rel=0.08
    )
    assert not found.mix.duplicated(["date", "channel", "daypart", "ad_id"]).any()


def test_the_page_claims_nothing_that_was_not_measured_and_writes_as_a_client_does(dear_prime_time):
    text = page.render(View(hpe.analyse(dear_prime_time[1], brand="Acme")))
    assert "changes of channel could not be seen" in text and "Changed channel" not in text
    assert "no weighting to the market" in text and "1 to 4 March 2026 · 100 homes" in text
    assert re.search(r"£\d\.\d\d", text) and not re.search("jackknife|GBP|2026-|_deg", text)
    assert set(re.findall('href="#(.*?)"', text)) <= set(re.findall('id="(.*?)"', text))


@pytest.mark.parametrize("second", [1, 2, 8, 9])
def test_a_fall_is_named_at_its_second_with_the_curves_own_figures(tmp_path, second):
    rows = campaign({"duration_s": 10}, count=30, others=None)
    view = reported(
        tmp_path, rows, 0.3, lambda own: -0.5 * ((own.second >= second) & (own.ad_id == "Strong"))
    )
    (turn,) = view.analysis.turns.itertuples()
    curve = view.analysis.ad_seconds.query("ad_id == 'Strong'").starter_attention.tolist()
    assert turn.second == second and turn.before in curve[:second] and turn.after in curve[second:]


def test_nothing_of_one_rival_can_be_read_from_a_clients_files(tmp_path):
    rows = campaign(count=30).query("brand in ('Acme', 'Bee')")
    never, always = (
        exports.tables(reported(tmp_path / str(level), rows, level * (rows.brand == "Bee")))
        for level in (-9, 9)
    )
    assert (
        never.keys() == always.keys() and "benchmark" not in never and "usual_seconds" not in never
    )
    for name in never.keys() - {"findings"}:
        pd.testing.assert_frame_equal(never[name], always[name], atol=1e-6, obj=name)


def modelled(seed, better, homes=100, count=60, each=12):
    """Equal ads, but for `better`, each with its own taste in programmes, places and homes."""
    rng = np.random.default_rng(seed)
    tastes = [
        {
            "programme": dict(zip("ABC", rng.dirichlet([0.7] * 3), strict=True)),
            "slot": dict(zip(["first", "middle", "last"], rng.dirichlet([1] * 3), strict=True)),
            "lean": rng.random(),
        }
        for _ in range(2)
    ]
    rows = campaign(*tastes, seed, count, homes, each, {"lean": 0}).reset_index(drop=True)
    effects = 0.25 * (rows.programme == "A") + 0.1 * (rows.slot == "first") + 0.18 * rows.older
    chance = rows.chance - 0.2 + effects + better * (rows.ad_id == "Strong")
    own, viewing = rows.brand == "Acme", rows.viewing.clip(upper=10).where(rows.viewing > 1)
    rows = rows.assign(unit=rows.ad_id, spot=rows.spot_id, household_id=rows.home, selected=own)
    rows = rows.assign(weight=rng.lognormal(0, 0.3, homes + 1)[rows.home], household_stated=True)
    rows = rows.assign(share_weight=rows.weight, viewing=viewing, own_viewing=viewing.where(own))
    fit = Fit(Model(rows), (chance + rng.normal(0, 0.2, len(rows))).to_numpy())
    levels = fit.levels(rows.ad_id.where(own), OF_ADS)
    pair, strong = levels.between(np.array([0]), np.array([1]), 1).iloc[0], levels.each().iloc[0]
    level = 0.3 + better + effects[own].mean()
    covers = strong.difference_low < level < strong.difference_high
    return pair.clear, pair.difference_low < better < pair.difference_high, covers


def test_over_many_confounded_campaigns_winners_are_seldom_false_and_seldom_missed():
    winners, covered, own_covered = np.mean([modelled(seed, 0) for seed in range(400)], axis=0)
    found = np.mean([modelled(seed, 0.1)[0] for seed in range(400, 500)])
    print(f"false {winners:.1%}, covered {covered:.1%} and {own_covered:.1%}, found {found:.1%}")
    assert winners <= 0.06 and min(covered, own_covered) >= 0.93 and found >= 0.9


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(("impressions", "watched_s"), [("people", 2), ("sets", 3)])
def test_an_impression_is_a_person_or_a_set(tmp_path, impressions, watched_s):
    """One room is empty, and in the other three people watch 6 s in all."""
    homes = ("empty", "." * 8), ("full", "a" * 8, "aasssaaa", "ssssssaa")
    log = write(tmp_path / "ads.csv", "ad_id,start,duration,cost,impressions\nx,0,4,60,1000")
    store = scripted.make(tmp_path / "store", *homes)
    ad = hpe.aggregate(store, ads=log, impressions=impressions).store.ad_metrics.iloc[0]
    assert ad.cost_per_attentive_s == approx(60 / 1000 / watched_s)
    found = hpe.analyse(store)
    assert found.buys.cost_per_1000_attentive_s.tolist() == approx([60 / watched_s] * 5)
    assert (found.mix.attentive_s / found.mix.impressions).item() == approx(watched_s)
    assert ("empty rooms count" in page.render(View(found))) == (impressions == "sets")


@pytest.mark.usefixtures("in_process")
def test_a_copy_test_with_rotation_tells_the_ad_from_its_turn(tmp_path):
    """Whatever is shown first is watched for 2 s longer, and A for 3 s longer than B."""
    files = []
    for home in range(20):
        for turn, ad_id in enumerate("AB" if home < 15 else "BA"):
            script = ("a" * (2 + 2 * (turn == 0) + 3 * (ad_id == "A") + home % 2)).ljust(10, "s")
            stated = {"session_id": f"s{home}", "segments": {"ad_id": ad_id}}
            stated["start"] = f"2026-03-01T20:00:{turn}0+00:00"
            files.append((f"h{home}-{turn}", script, stated))
    found = hpe.analyse(hpe.aggregate(scripted.make(tmp_path / "store", *files)).store)
    assert View(found).headline.winner == "A"
    assert found.comparisons[["difference", "raw_difference"]].values[0] == approx(
        [0.3, 0.4], abs=0.02
    )


@pytest.mark.parametrize("text", ["0-2; 8.5-10", "0-2,8.5-10", "8,5 - 10 s, 0 to 1, 0.5\u20132"])
def test_seconds_on_the_brand_are_counted_once_each(text):
    curve = pd.DataFrame(
        {"ad_id": "x", "second": range(10), "starter_attention": [1] * 5 + [0.4] * 5}
    )
    found = ads.on_the_brand(curve, {"x": creatives.spans(text)})
    assert found[["brand_s", "brand_attentive_s"]].values.tolist() == [[3.5, 2.6]]
    with pytest.raises(ValueError, match="such as 0-3"):
        creatives.spans("the end")

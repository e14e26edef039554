"""A log changes only what it says."""

import itertools
import logging
import random
import shutil
from dataclasses import astuple

import pandas as pd
import pytest
from typer.testing import CliRunner

import hpe
from hpe.jobs import locations, opening, planning
from hpe.jobs.cli import app
from hpe.jobs.inputs import run_inputs
from hpe.jobs.schedule import log_changes
from hpe.jobs.schedule.matching import DateSchedule
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.schemas.settings import Inputs, Settings
from tests import scripted
from tests.staging import assert_same, write

pytestmark = pytest.mark.usefixtures("in_process")
HEADER = "channel,ad_id,start,duration,brand,status,type,cost"
DAYS = (13, 14, 15)


def at(day, second, clock="20:00"):
    return f"2026-03-{day}T{clock}:{second:02}+00:00"


def spot(ad, day, second, channel="ITV1", status="", kind="", cost="", clock="20:00"):
    return f"{channel},{ad},{at(day, second, clock)},10,{ad.upper()},{status},{kind},{cost}"


def home(name, day, channel="ITV1", **more):
    stated = {"household_id": name, "start": at(day, 0), "channel": channel}
    return f"{name}-{day}", "aaas" * 12, stated | more


AS_RUN = [spot(ad, day, s) for day in DAYS for ad, s in (("x", 10), ("y", 20), ("z", 30))]


class Logs:
    """Gives logs to a store's state, and says what each session is shown, without aggregating."""

    def __init__(self, folder, *recordings):
        self.folder = folder
        self.state = StoreState(Files(scripted.make(folder / "store", *recordings)))

    def ads(self, name, rows, replaces=(), header=HEADER):
        path = write(self.folder / name, "\n".join([header, *rows]))
        log = run_inputs.read(None, path, None, Inputs()).ads
        self.state.catalogue.load(self.state.catalogue.dates)
        paths = [locations.identity(self.folder / other) for other in replaces]
        return astuple(log_changes.add_ads(self.state, log.rows, "2026-04-01", paths)[1])

    def tuning(self, name, *rows):
        lines = (f"h,{channel},{at(day, low)},{at(day, high)}" for channel, day, low, high in rows)
        path = write(self.folder / name, "\n".join(["home,channel,from,to", *lines]))
        log_changes.add_tuning(self.state, run_inputs.read(None, None, path, Inputs()).tuning)

    def shown(self):
        schedule, found = DateSchedule.load(self.state, sorted(self.state.dates)), {}
        for session in schedule.sessions:
            matches = schedule.matcher(session, session.duration_s)
            matches = matches[schedule.matcher.during(matches, session.duration_s)]
            ads = schedule.matcher.rows.ad_id.to_numpy()[matches["row"]]
            pairs = sorted(zip(matches["start_s"], ads, strict=True))
            found[session.session_id] = " ".join(f"{ad}{second:g}" for second, ad in pairs)
        return found


WHOLE = {f"h-{day}": "x10 y20 z30" for day in DAYS} | {"h-16": ""}


@pytest.fixture
def logs(tmp_path):
    logs = Logs(tmp_path, *(home("h", day) for day in (*DAYS, 16)))
    assert logs.ads("asrun.csv", AS_RUN) == (9, 0, 0)
    return logs


CASES = {
    "one advertiser's stored spots": ("x.csv", AS_RUN[::3], (0, 0, 0), {}),
    "a new night, and another channel's preempted row": (
        "asrun.csv",
        [spot("x", 16, 10), spot("q", 13, 10, "C4", "preempted")],
        (1, 0, 0),
        {"h-16": "x10"},
    ),
    "only programmes": ("asrun.csv", [spot("news", 14, 10, kind="programme")], (0, 0, 0), {}),
    "without its last spot": ("asrun.csv", AS_RUN[:-1], (0, 0, 1), {"h-15": "x10 y20"}),
    "its first spot moved": (
        "asrun.csv",
        [spot("x", 13, 4), *AS_RUN[1:]],
        (0, 1, 0),
        {"h-13": "x4 y20 z30"},
    ),
    "two spots moved and one dropped": (
        "asrun.csv",
        [spot("x", 13, 22), spot("y", 13, 42)],
        (0, 2, 1),
        {"h-13": "x22 y42"},
    ),
    "moved by another log": ("x.csv", [spot("x", 13, 4)], (0, 1, 0), {"h-13": "x4 y20 z30"}),
    "cancelled": ("late.csv", [spot("y", 14, 22, status="missed")], (0, 0, 1), {"h-14": "x10 z30"}),
    "cancelled under the same path": (
        "asrun.csv",
        [spot("y", 14, 20, status="missed")],
        (0, 0, 1),
        {"h-14": "x10 z30"},
    ),
    "another ad not aired": ("late.csv", [spot("q", 14, 20, status="missed")], (0, 0, 0), {}),
    "the later wins": ("q.csv", [spot("q", 14, 21)], (1, 0, 1), {"h-14": "x10 q21 z30"}),
    "a clock 2 s out": ("q.csv", [spot("q", 14, 38)], (1, 0, 0), {"h-14": "x10 y20 z30 q38"}),
}


@pytest.mark.parametrize("case", CASES)
def test_a_new_log_changes_only_what_it_says(logs, case):
    name, rows, counts, changed = CASES[case]
    assert logs.ads(name, rows) == counts
    assert logs.shown() == WHOLE | changed


@pytest.mark.parametrize(
    "rows",
    [
        [spot("q", 14, 40)],
        [spot("x", 14, 40), spot("y", 14, 50)],
        [spot("z", 14, 30), spot("q", 14, 40)],
        [spot(ad, 14, second, clock="22:00") for ad, second in (("x", 10), ("y", 20), ("z", 30))],
    ],
    ids=["a late row", "of the same ads", "after the last one again", "the rest of the evening"],
)
def test_a_version_that_would_remove_most_of_a_day_needs_replaces(logs, rows):
    with pytest.raises(hpe.HpeError, match=r"of the 3 spots .* 'itv1' on 2026-03-14.*--replaces"):
        logs.ads("asrun.csv", [*AS_RUN[:3], *rows])
    assert logs.shown() == WHOLE
    logs.ads("asrun.csv", rows, replaces=["asrun.csv"])
    assert "x10" not in logs.shown()["h-14"] and logs.shown()["h-13"] == WHOLE["h-13"]


def test_a_version_may_move_relabel_or_cancel_a_whole_day(logs):
    moved = [spot(ad, 13, s, clock="21:00") for ad, s in (("x", 10), ("y", 20), ("z", 30))]
    relabelled = [spot(ad, 14, s) for ad, s in (("p", 10), ("q", 20), ("r", 30))]
    missed = [spot(ad, 15, s, status="missed") for ad, s in (("y", 20), ("z", 30))]
    assert logs.ads("asrun.csv", [*moved, *relabelled, AS_RUN[6], *missed]) == (3, 3, 5)


def test_late_rows_erase_neither_a_recordings_ads_nor_a_homes_tuning(logs):
    header = "recording_id,ad_id,start,duration"
    logs.ads("own.csv", ["h-16,x,0,5", "h-16,y,10,5"], header=header)
    with pytest.raises(hpe.HpeError, match="2 of the 2 spots that it had for 'h-16'"):
        logs.ads("own.csv", ["h-16,x,20,5"], header=header)
    logs.tuning("tuning.csv", ("ITV1", 13, 0, 40), ("C4", 13, 40, 45))
    with pytest.raises(hpe.HpeError, match="most of the time that it had for 'h'"):
        logs.tuning("tuning.csv", ("C4", 13, 40, 45), ("ITV1", 13, 45, 48))
    assert logs.shown() == WHOLE | {"h-16": "x0 y10"}


@pytest.mark.parametrize(
    ("name", "stays"),
    [
        *((name, True) for name in ("2026/04/14/22", "2026/04/14/23", "14-04-2026/23")),
        *((name, True) for name in ("04/14/22", "2026/04/13/14/22", "h22/14")),
        *((name, False) for name in ("2026/04/22/14", "14/2026/04/22", "14/22", "homes/14/a")),
    ],
)
def test_forgetting_a_home_spares_rows_that_have_its_number_as_a_date(
    tmp_path, no_report, name, stays
):
    """Home 22 is in the store, and 23 is not yet. None of these recordings has arrived."""
    logs = Logs(tmp_path, home("14", 13), home("22", 13))
    logs.state.forgotten = logs.state.forgotten.plus_household("14")
    logs.state.catalogue.load(logs.state.catalogue.dates)
    del logs.state.catalogue.entries["14-13"]
    logs.state.catalogue.stage()
    added, *_ = logs.ads("a.csv", [f"{name},x,0,4"], header="recording_id,ad_id,start,duration")
    assert added == stays


def test_an_unchanged_file_undoes_no_correction(logs):
    logs.ads("late.csv", [spot("q", 13, 10), spot("y", 14, 20, status="missed")])
    assert logs.ads("asrun.csv", AS_RUN) == logs.ads("plan.csv", [spot("y", 14, 20)]) == (0, 0, 0)
    assert logs.ads("later.csv", [spot("y", 14, 20, status="aired")]) == (1, 0, 0)
    assert logs.shown() == WHOLE | {"h-13": "q10 y20 z30"}


def test_a_correction_under_a_new_name_replaces_its_own_days(logs):
    assert logs.ads("fixed.csv", AS_RUN[3:5], replaces=["asrun.csv"]) == (0, 0, 1)
    assert logs.shown() == WHOLE | {"h-14": "x10 y20"}


def test_a_homes_own_log_overrules_and_cancels_its_channels(logs):
    rows = ["h-14,q,10,10,aired", "h-14,z,30,10,missed"]
    logs.ads("own.csv", rows, header="recording_id,ad_id,start,duration,status")
    assert logs.shown() == WHOLE | {"h-14": "q10 y20"}


@pytest.mark.parametrize("shift", [0, 1], ids=["turning over at midnight", "at dawn"])
def test_nightly_files_accumulate_wherever_their_day_ends(tmp_path, shift):
    logs = Logs(tmp_path)
    for day in DAYS:
        rows = [spot("x", day, 0), spot("y", day + shift, 0, clock="00:30")]
        assert logs.ads("asrun.csv", rows) == (2, 0, 0)
    assert logs.ads("asrun.csv", rows[:1]) == (0, 0, 1)


@pytest.mark.parametrize("name", ["ads.csv", "part2.csv"])
def test_offsets_for_one_file_of_a_session_leave_the_others(tmp_path, name):
    logs = Logs(tmp_path, *((part, "a" * 20, {"session_id": "s"}) for part in ("p1", "p2")))
    header = "recording_id,ad_id,start,duration"
    logs.ads("ads.csv", ["p1,x,5,5"], header=header)
    logs.ads(name, ["p2,y,5,5"], header=header)
    assert logs.shown() == {"s": "x5 y25"}


@pytest.mark.parametrize("name", ["tuning.csv", "late.csv"])
def test_a_late_tuning_row_changes_only_its_own_time(logs, name):
    logs.tuning("tuning.csv", *(("ITV1", day, 0, 48) for day in DAYS))
    logs.tuning(name, ("C4", 13, 20, 30), ("ITV1", 16, 0, 48))
    assert logs.shown() == WHOLE | {"h-13": "x10 z30"}


def test_a_tuning_log_given_again_loses_the_row_that_it_lacks(logs):
    logs.tuning("tuning.csv", ("ITV1", 13, 0, 20), ("ITV1", 13, 30, 48), ("C4", 14, 0, 48))
    logs.tuning("tuning.csv", ("ITV1", 13, 0, 20))
    assert logs.shown() == WHOLE | {"h-13": "x10", "h-14": ""}


def test_offsets_for_nobody_in_particular_overrule_no_stored_nights(logs, tmp_path):
    offsets = write(tmp_path / "offsets.csv", "ad_id,start,duration\nq,10,10")
    with pytest.raises(hpe.HpeError, match="every session of every night"):
        inputs = run_inputs.read(None, offsets, None, Inputs())
        planning.make(inputs, logs.state, None, Settings(), scripted.InProcess(None))


def test_costs_in_a_second_currency_are_refused(logs):
    logs.ads("x.csv", [spot("x", 13, 10, cost="£5")])
    with pytest.raises(hpe.HpeError, match="costs in EUR and GBP"):
        logs.ads("y.csv", [spot("y", 15, 20, cost="5 EUR")])


@pytest.mark.parametrize("seed", range(2))
def test_logs_of_different_advertisers_give_the_same_store_in_any_order(tmp_path, seed):
    rng, rows = random.Random(seed), {ad: [] for ad in "xyz"}
    for day, channel, second in itertools.product((13, 14), ("ITV1", "C4"), (0, 11, 22, 33)):
        ad, other = rng.sample("xyz", 2)
        rows[ad].append(spot(ad, day, second + rng.randrange(3), channel, cost=rng.randrange(99)))
        if rng.random() < 0.3:
            rows[other].append(spot(other, day, second, channel, "preempted"))
    scripted.make(tmp_path / "empty", home("g", 13), home("h", 14, "C4"), home("i", 14))
    paths = [write(tmp_path / f"{ad}.csv", "\n".join([HEADER, *rows[ad]])) for ad in rows]
    stores = []
    for number, order in enumerate(rng.sample(list(itertools.permutations(paths)), 2)):
        store = shutil.copytree(tmp_path / "empty", tmp_path / str(number))
        hpe.aggregate(store, ads=order[0])
        with opening.locked(Files(store)) as writer:
            for path in order[1:]:
                log = run_inputs.read(None, path, None, Inputs()).ads
                log_changes.add_ads(writer.state, log.rows, "2026-04-01")
        stores.append(hpe.aggregate(store).store)
    assert len(stores[0].airings) == 16
    assert_same(*stores)


def test_the_commands_count_list_and_drop(tmp_path, monkeypatch):
    for name in ("handlers", "propagate", "level"):  # the command line sets these for good
        monkeypatch.setattr(logging.getLogger("hpe"), name, getattr(logging.getLogger("hpe"), name))
    monkeypatch.chdir(tmp_path)
    store = hpe.Store(scripted.make(tmp_path / "store", home("h", 13)))

    def printed(command):
        return CliRunner().invoke(app, command.split(), catch_exceptions=False).stdout

    write(tmp_path / "asrun.csv", "\n".join([HEADER, *AS_RUN[:3]]))
    assert "Airings: 3 added, 0 moved, 0 removed." in printed("aggregate store --ads asrun.csv")
    before = store.airings
    write(tmp_path / "x.csv", f"channel,ad_id,start,duration,cost\nITV1,x,{at(13, 10)},10,7")
    assert "0 added, 0 moved, 0 removed" in printed("aggregate store --ads x.csv")
    pd.testing.assert_frame_equal(store.airings, before.assign(cost=[7, None, None]))
    (tmp_path / "x.csv").unlink()
    assert f"1 rows  2026-03-13 to 2026-03-13  {tmp_path}/x.csv" in printed("logs store")
    printed("logs store --drop x.csv")
    pd.testing.assert_frame_equal(store.airings, before)
    with pytest.raises(hpe.HpeError, match=r"no log of ads called x\.csv"):
        printed("aggregate store --ads asrun.csv --replaces x.csv")
    assert hpe.logs("store").rows.tolist() == [3]


def test_a_logs_name_is_the_same_whatever_its_credentials():
    url = "https://me:{0}@127.0.0.1/ads.csv?gid={1}&X-Amz-Signature={0}"
    names = [locations.identity(url.format(*own)) for own in (("s3cret", 1), ("b", 1), ("b", 2))]
    assert names[0] == names[1] != names[2] and names[0].startswith("https://127.0.0.1/ads.csv#")


def test_forgetting_a_home_hides_a_logs_path_that_names_it(tmp_path, monkeypatch):
    monkeypatch.setattr("hpe.jobs.report.writing.write", lambda *_: None)
    store = scripted.make(tmp_path / "store", home("smiths", 13), home("h", 13))
    log = tmp_path / "for_smiths.csv"
    hpe.aggregate(store, ads=write(log, "\n".join([HEADER, *AS_RUN[:3]])))
    hpe.forget(store, "smiths")
    assert hpe.aggregate(store, ads=write(log, "\n".join([HEADER, *AS_RUN[:2]]))).airings.removed
    files = [path for path in store.rglob("*") if path.is_file()]
    assert not any(b"smiths" in path.read_bytes() for path in files)
    assert hpe.logs(store).log.item().startswith("hidden-")


def test_a_channel_that_no_log_covers_is_reported_until_it_has_an_alias(tmp_path, caplog):
    store = scripted.make(tmp_path / "store", home("g", 13), home("h", 13, "ITV1 HD"))
    done = hpe.aggregate(store, ads=write(tmp_path / "ads.csv", "\n".join([HEADER, *AS_RUN[:3]])))
    assert "No ad log covers" in caplog.text and "ITV1 HD (1 home)" in caplog.text
    assert done.store.sessions.unlogged_s.tolist() == [0, 48]
    page = (store / hpe.report(store)).read_text(encoding="utf-8")
    assert "No ad log covers the channel that was on for 50% of the footage" in page
    done = hpe.aggregate(store, channel_aliases={"itv1 hd": "ITV1"})
    assert done.store.ad_metrics.airings.tolist() == [2, 2, 2]
    assert done.store.sessions.unlogged_channels.isna().all()


def test_nights_whose_weights_are_on_two_scales_are_reported(tmp_path, caplog):
    hpe.aggregate(scripted.make(tmp_path / "store", home("g", 13), home("h", 14, weight=5000)))
    assert "all weigh 5000 or more" in caplog.text


def test_a_night_without_weights_takes_each_homes_last_and_refuses_a_new_home(tmp_path, clip):
    nights = home("h", 13, weight=4000), home("h", 14, weight=5000)
    store, manifest = scripted.make(tmp_path / "store", *nights), tmp_path / "m.csv"
    with pytest.raises(hpe.HpeError, match=r"'new' has no weight.* 4,000 to 5,000"):
        hpe.extract(write(manifest, f"path,household_id\n{clip},new"), store)
    done = hpe.extract(write(manifest, f"path,household_id\n{clip},h"), store)
    assert sorted(done.store.recordings.weight) == [4000, 5000, 5000]

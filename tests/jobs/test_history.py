"""A night touches only its own dates, yet ends with the tables that redoing everything gives."""

import os
import random
import re
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import hpe
from hpe.jobs import opening
from hpe.jobs.report import writing
from hpe.jobs.report.figures import TABLES
from hpe.jobs.stages import aggregate
from hpe.jobs.store import derived
from hpe.jobs.store.catalogue import Catalogue
from hpe.jobs.store.files import Files
from hpe.jobs.store.state import StoreState
from hpe.schemas import paths, tables
from tests import scripted, staging
from tests.staging import assert_same, cli, write

pytestmark = pytest.mark.usefixtures("in_process")

FIRST = datetime(2026, 2, 25, 23, 59, 50, tzinfo=UTC)
"""Sessions run over midnight, and the nights over the end of a month."""
DERIVED = [*tables.BY_DATE, *tables.WHOLE]


def moment(night, second=0):
    return (FIRST + timedelta(days=night, seconds=second)).isoformat()


def session(night, home, script="aass" * 5, **described):
    stated = {"household_id": home, "start": moment(night), "channel": "A"} | described
    return f"{home}-{night}", script, stated


def ad_log(folder, *rows):
    lines = (f"{channel},{ad},{moment(night, s)},4" for channel, ad, night, s in rows)
    return write(folder / "ads.csv", "\n".join(["channel,ad_id,start,duration", *lines]))


def assert_same_figures(first, second, **dates):
    ours, theirs = hpe.analyse(first, **dates), hpe.analyse(second, **dates)
    for name in TABLES:
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), obj=name)


def redone_from_nothing(store, folder, monkeypatch):
    """Aggregate a copy in one batch, with every date of the logs in view."""
    copy = shutil.copytree(store, folder)
    with opening.locked(Files(copy)) as writer:
        writer.index.tallies, writer.index.aggregated_with = set(), ""
        writer.state.fingerprints.partitions.clear()
    with monkeypatch.context() as patch:
        patch.setattr(aggregate, "DATES_AT_A_TIME", 10**9)
        patch.setattr("hpe.jobs.store.partitions.overlap", lambda *periods: all(periods))
        return hpe.aggregate(copy).store


class Panel:
    """Things that happen to a store, to any of its nights and in any order."""

    def __init__(self, folder, seed):
        self.folder, self.store, self.rng = folder, folder / "store", random.Random(seed)

    def night(self):
        return self.rng.randrange(8)

    def footage(self, night=None, home=None):
        rng = self.rng
        script = "".join(rng.choices(["aa", "aa", "ss", "dd", ".."], k=9)) + "aa"
        segments = rng.choice([{}, {"region": "north"}, {"region": "south"}])
        own = {"channel": rng.choice("AAB"), "segments": segments, "weight": rng.choice([1, 2.5])}
        night = self.night() if night is None else night
        return session(night, home or rng.choice("gh"), script, **own)

    def recording(self):
        scripted.make(self.store, self.footage())

    def corrected_start(self):
        with opening.locked(Files(self.store)) as writer:
            writer.state.catalogue.load(writer.state.catalogue.dates)
            entry = writer.entries[self.rng.choice(sorted(writer.entries))]
            began = datetime.fromisoformat(moment(self.night(), self.rng.choice([0, 11])))
            entry.described = replace(entry.described, start_time=began, local_date=f"{began:%F}")

    def ads(self):
        rng, night = self.rng, self.night()
        rows = [(c, rng.choice("xyz"), night, s) for c in "AB" for s in rng.sample([1, 6, 14], 2)]
        hpe.aggregate(self.store, ads=ad_log(self.folder, *rows))

    def offsets(self):
        name = self.rng.choice(sorted(hpe.Store(self.store).recordings.recording_id))
        log = f"recording_id,ad_id,start,duration\n{name},x,2,4\nh-{self.night()},y,8,4"
        hpe.aggregate(self.store, ads=write(self.folder / "ads.csv", log))

    def tuning(self):
        """The home may be watching what was broadcast two days before."""
        rng, night = self.rng, self.night()
        tuned = f"{rng.choice('AB')},{moment(night)},{moment(night, 15)},{rng.choice([0, 172_800])}"
        log = f"household,channel,from,to,delay\n{rng.choice('gh')},{tuned}"
        hpe.aggregate(self.store, tuning=write(self.folder / "tuning.csv", log))


@pytest.mark.parametrize("seed", range(2))
def test_any_order_of_nights_and_corrections_ends_as_if_all_were_redone(
    tmp_path, monkeypatch, seed
):
    monkeypatch.setattr(aggregate, "DATES_AT_A_TIME", 2)
    monkeypatch.setattr(derived, "DATES_A_RUN", 0)
    panel = Panel(tmp_path, seed)
    scripted.make(panel.store, *(panel.footage(night, "gh"[night % 2]) for night in range(8)))
    rows = [("A", ad, night, s) for night in range(0, 8, 2) for ad, s in (("x", 1), ("y", 14))]
    hpe.aggregate(panel.store, ads=ad_log(tmp_path, *rows))
    events = [panel.recording, panel.corrected_start, panel.ads, panel.offsets, panel.tuning]
    for event in panel.rng.sample(events, len(events)):
        try:
            event()
        except hpe.HpeError as error:
            assert "No airing" in str(error) or "would remove" in str(error)
    store = hpe.aggregate(panel.store).store
    expected = redone_from_nothing(panel.store, tmp_path / "redone", monkeypatch)
    assert_same(store, expected, DERIVED)
    assert_same_figures(store, expected)


@pytest.fixture(scope="module")
def twelve_nights(tmp_path_factory):
    """One home, which sees the ad `x` once a night and attends less each time."""
    folder = tmp_path_factory.mktemp("history")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe.jobs.commands.nightly.Pool", scripted.InProcess)
        each = (session(n, "h", "a" * (12 - n) + "s" * n + "aaaa") for n in range(12))
        store = scripted.make(folder / "store", *each)
        rows = "\n".join(f"h-{night},x,0,12" for night in range(12))
        hpe.aggregate(
            store, ads=write(folder / "a.csv", f"recording_id,ad_id,start,duration\n{rows}")
        )
    return store


@pytest.fixture
def store(twelve_nights, tmp_path):
    return shutil.copytree(twelve_nights, tmp_path / "store")


@pytest.mark.usefixtures("no_report")
def test_a_night_reads_and_lists_nothing_of_older_months(store, tmp_path, clip, monkeypatch):
    monkeypatch.setattr("hpe.schemas.index.REPORT_DAYS", 3)
    monkeypatch.setattr(derived, "DATES_A_RUN", 0)
    touched = []
    path_of = Files.path
    monkeypatch.setattr(
        Files, "path", lambda files, own: touched.append(own) or path_of(files, own)
    )
    manifest = f"path,recording_id,household_id,channel,start_time\n{clip},h-12,h,A,{moment(12)}"
    done = hpe.run(
        write(tmp_path / "m.csv", manifest), store, ads=ad_log(tmp_path, ("A", "x", 12, 0))
    )
    assert done.sessions_aggregated == 1 and done.store.ad_metrics.airings.item() == 13
    folders = {*tables.BY_RECORDING, *tables.BY_DATE, "recordings", paths.TALLIES}
    assert [path for path in touched if path in folders] == []
    own = (path for path in touched if not path.startswith(tuple(tables.BY_RECORDING)))
    dates = {date for path in own for date in re.findall(r"[/=](\d{4}-\d\d-\d\d)\b", path)}
    assert min(dates - {paths.PLACEHOLDER_DATE}) == "2026-03-01"


def test_wear_out_counts_the_viewings_again_when_an_earlier_one_is_withdrawn(store, tmp_path):
    def rates():
        return hpe.analyse(store).wear_out.set_index("exposure").attention_rate * 12

    assert rates().to_dict() == pytest.approx({n: 13 - n for n in range(2, 10)} | {10: 2})
    log = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nh-3,y,0,12")
    assert hpe.aggregate(store, ads=log).sessions_aggregated == 1
    assert rates()[[3, 4, 10]].tolist() == pytest.approx([10, 8, 1.5])


def test_a_range_of_dates_gives_the_figures_of_its_own_rows(store):
    analysis = hpe.analyse(store, since=moment(2)[:10], until=moment(4)[:10])
    assert analysis.ads[["airings", "attentive_s"]].values.tolist() == [[3, 10 + 9 + 8]]
    assert analysis.ad_seconds.attentive_s.tolist() == [3] * 8 + [2, 1, 0, 0]
    assert (
        analysis.wear_out.exposure.tolist() == [3, 4, 5]
        and (analysis.breakdowns.by == "day").sum() == 3
    )


@pytest.mark.parametrize("pattern", ["spans/date={}/*", "recordings/{}.parquet"])
def test_a_lost_file_of_an_old_date_is_reported_and_comes_round_to_be_made_again(
    store, twelve_nights, monkeypatch, pattern
):
    monkeypatch.setattr(derived, "DATES_A_RUN", 4)
    date = moment(5)[:10]
    next(store.glob(pattern.format(date))).unlink()
    assert hpe.status(store)["damaged_dates"] == [date]
    for _ in range(3):
        hpe.aggregate(store)
    assert hpe.status(store)["damaged_dates"] == []
    assert_same(hpe.Store(store), hpe.Store(twelve_nights))


def test_verify_checks_every_date_at_once(store, monkeypatch):
    monkeypatch.setattr(derived, "DATES_A_RUN", 0)
    (store / paths.of_recording("faces", scripted.DAY, "h-0")).unlink()
    assert hpe.aggregate(store).complete
    done = cli("aggregate", store, "--verify")
    assert done.returncode == 3 and "Not aggregated: h-0: The store has lost faces/" in done.stdout


@pytest.mark.parametrize("pattern", ["tallies/2026-03-*-seconds.*", "tallies/2026-03-*-labels.*"])
def test_damaged_tallies_are_made_again(store, tmp_path, pattern):
    next((store / paths.STATE).glob(pattern)).write_bytes(b"damaged")
    log = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nh-0,y,0,12")
    opened = hpe.aggregate(store, ads=log).store
    assert opened.ad_seconds.groupby("ad_id").present_s.sum().to_dict() == {"x": 11 * 12, "y": 12}


def test_a_truncated_table_of_ads_is_made_again(store, twelve_nights):
    os.truncate(store / paths.of_whole("ad_metrics"), 100)
    assert_same(hpe.aggregate(store).store, hpe.Store(twelve_nights), tables.WHOLE)


def test_a_lost_date_of_the_catalogue_erases_nothing(store, twelve_nights):
    (store / StoreState(Files(store)).catalogue.table.partitions[moment(3)[:10]].path).unlink()
    with pytest.raises(hpe.HpeError, match="Restore its _state"):
        hpe.aggregate(store, min_look_s=0.45)
    assert_same(hpe.Store(store), hpe.Store(twelve_nights))


def test_a_camera_that_reuses_its_path_does_not_load_all_its_nights(tmp_path, monkeypatch):
    room, read, dates = staging.frames(0.8, lambda t: []), Catalogue.read, []
    for night in range(6):
        staging.film(tmp_path / "tonight.mp4", room[: 2 + night])
        manifest = f"path,household_id,start_time\ntonight.mp4,h,{moment(night)}"
        if night == 5:
            monkeypatch.setattr(Catalogue, "read", lambda c, d: dates.append(d) or read(c, d))
        done = hpe.extract(write(tmp_path / "m.csv", manifest), tmp_path / "store")
    assert len(done.store.recordings) == 6 and not {moment(1)[:10], moment(2)[:10]} & {*dates}


def test_a_log_that_misses_a_new_video_is_refused_before_it_is_extracted(store, tmp_path, clip):
    before = staging.contents(hpe.Store(store))
    log = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nclip,x,60,4\nh-1,x,60,4")
    with pytest.raises(hpe.HpeError, match="No airing in"):
        hpe.run(clip, store, ads=log)
    after = staging.contents(hpe.Store(store))
    assert all(after[name].equals(rows) for name, rows in before.items())
    assert hpe.aggregate(store).sessions_aggregated == 0


def test_a_home_that_watches_two_days_late_follows_that_days_log(tmp_path):
    store = scripted.make(tmp_path / "store", session(2, "h"))
    tuned = f"household,channel,from,to,delay\nh,A,{moment(2)},{moment(2, 20)},172800"
    hpe.aggregate(store, tuning=write(tmp_path / "tuning.csv", tuned))
    for second in 1, 6:
        done = hpe.aggregate(
            store, ads=ad_log(tmp_path, ("A", "x", 0, 0), ("A", "y", 0, 4 + second))
        )
        airings = done.store.airings.sort_values("start_s")
        assert airings.start_s.tolist() == [0, 4 + second] and airings.reason.isna().all()


def test_a_lost_tally_is_made_again(store):
    before = sorted(path.name for path in store.glob("_state/tallies/*"))
    next(store.glob("_state/tallies/2026-02-*-homes.*")).unlink()
    with pytest.raises(hpe.HpeError, match="hpe aggregate"):
        hpe.analyse(store, since="2026-03-02")
    assert hpe.aggregate(store).sessions_aggregated == 0
    assert sorted(path.name for path in store.glob("_state/tallies/*")) == before


@pytest.fixture(scope="module")
def five_months(tmp_path_factory):
    folder, nights = tmp_path_factory.mktemp("months"), [0, 20, 50, 80, *range(100, 131, 6)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe.jobs.commands.nightly.Pool", scripted.InProcess)
        for some in nights[:3], nights[3:4], nights[4:]:  # the sum of the earlier months grows
            scripted.make(folder / "store", *(session(night, "h") for night in some))
            rows = [("A", "x", night, 2) for night in some]
            hpe.aggregate(folder / "store", ads=ad_log(folder, *rows))
    return folder / "store"


def test_the_nightly_report_has_the_last_28_days_and_the_tables_have_all(five_months, tmp_path):
    store = hpe.Store(shutil.copytree(five_months, tmp_path / "store"))
    writing.write(store, store.files)
    assert (
        "The last 28 days: 11 June to 5 July 2026" in store.files.read_bytes(paths.REPORT).decode()
    )
    assert pd.read_csv(tmp_path / "store/exports/ads.csv").airings.item() == 5
    assert pd.read_csv(tmp_path / "store/exports/wear_out.csv").exposure.tolist() == [
        6,
        7,
        8,
        9,
        10,
    ]
    assert store.ad_metrics.airings.item() == 10 and store.ad_seconds.present_s.tolist() == [10] * 4


def test_a_long_delay_touches_only_its_two_ends(five_months, tmp_path, monkeypatch):
    store, derived = shutil.copytree(five_months, tmp_path / "store"), []
    derive = aggregate._derive
    monkeypatch.setattr(aggregate, "_derive", lambda *own: derived.extend(own[1]) or derive(*own))
    log = f"household,channel,from,to,delay\nh,A,{moment(130)},{moment(130, 15)},{30 * 86_400}"
    assert hpe.aggregate(store, tuning=write(tmp_path / "t.csv", log)).sessions_aggregated == 1
    assert derived == [moment(100)[:10], moment(130)[:10]]

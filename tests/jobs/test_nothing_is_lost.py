"""Finished results are removed only by `forget` or a successful replacement, and never doubled."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.schemas import paths, tables
from tests import scripted, staging
from tests.jobs.stopping import stopped_at_each_change
from tests.staging import assert_same, cli, write

pytestmark = pytest.mark.usefixtures("in_process")

ADS = "ad_id,start,duration\nx,0,4"
RESULTS = [*tables.BY_RECORDING, *tables.BY_DATE, "ad_metrics"]


def put(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    return shutil.copy(source, target)


def attentive_s(store):
    return store.viewer_seconds.groupby("recording_id").attentive_s.sum().round().to_dict()


@pytest.mark.usefixtures("no_report")
def test_a_moved_file_counts_once_and_its_old_path_can_be_used_again(tmp_path, clip, other_clip):
    inbox, store = put(clip, tmp_path / "v/inbox/h.mp4"), tmp_path / "store"
    hpe.run(tmp_path / "v", store, ads=write(tmp_path / "ads.csv", ADS))
    copy = put(inbox, tmp_path / "v/done/h.mp4")
    done = hpe.run(tmp_path / "v", store)
    assert done.passed_over == [str(copy)] and attentive_s(done.store) == {"inbox/h": 3}
    inbox.unlink()
    log = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\ndone/h,y,0,4")
    assert hpe.run(tmp_path / "v", store, ads=log).extracted == 0
    assert done.store.recording("inbox/h").source == str(copy)
    assert done.store.ad_metrics.set_index("ad_id").attentive_s["y"] == 3
    put(other_clip, inbox)
    for extracted in (1, 0):
        assert hpe.run(tmp_path / "v", store).extracted == extracted
        assert attentive_s(done.store) == {"inbox/h": 3, "inbox/h@2": 0}


@pytest.mark.usefixtures("no_report")
def test_files_with_the_very_same_footage_each_keep_their_id_when_moved(tmp_path, clip):
    names = ["x/a", "x/b", "y/a", "y/c"]
    for name in names:
        put(clip, tmp_path / f"v/inbox/{name}.mp4")
    hpe.run(tmp_path / "v", tmp_path / "store")
    (tmp_path / "v/inbox").rename(tmp_path / "v/done")
    (tmp_path / "v/done/y/c.mp4").rename(tmp_path / "v/done/0.mp4")
    done = hpe.run(tmp_path / "v", tmp_path / "store")
    now = {f"inbox/{n}": f"{tmp_path}/v/done/{n.replace('y/c', '0')}.mp4" for n in names}
    assert done.store.recordings.set_index("recording_id").source.to_dict() == now
    assert (done.recordings, done.extracted) == (4, 0)


@pytest.mark.usefixtures("no_report")
def test_a_file_renamed_and_replaced_in_one_night(tmp_path, clip, other_clip):
    path = put(clip, tmp_path / "v/new.mp4")
    hpe.run(tmp_path / "v", tmp_path / "store")
    path.rename(path.with_name("monday.mp4"))
    put(other_clip, path)
    done = hpe.run(tmp_path / "v", tmp_path / "store")
    assert done.extracted == 1 and attentive_s(done.store) == {"new": 3, "new@2": 0}


@pytest.mark.parametrize(("name", "first"), [("h.ts", "ok"), ("h.mp4", "failed")])
@pytest.mark.usefixtures("no_report")
def test_a_file_read_in_mid_upload_and_then_moved_counts_once(tmp_path, name, first):
    whole = staging.film(tmp_path / name, staging.frames(8, staging.glancing), options={"crf": "8"})
    inbox = put(whole, tmp_path / "v/inbox" / name)
    os.truncate(inbox, inbox.stat().st_size // 2)
    assert hpe.run(tmp_path / "v", tmp_path / "store").store.recordings.status.item() == first
    inbox.unlink()
    put(whole, tmp_path / "v/done" / name)
    store = hpe.run(tmp_path / "v", tmp_path / "store").store
    assert attentive_s(store) == {"inbox/h": 7} and store.recordings.status.item() == "ok"


@pytest.mark.usefixtures("no_report")
def test_a_moved_file_under_a_new_stated_id_is_refused(tmp_path, clip):
    def manifest(name):
        row = f"{name}.mp4,{name},h,2026-03-01T20:00:00Z"
        return write(tmp_path / "m.csv", f"path,recording_id,household_id,start_time\n{row}")

    put(clip, tmp_path / "a.mp4")
    hpe.run(manifest("a"), tmp_path / "store")
    (tmp_path / "a.mp4").rename(tmp_path / "b.mp4")
    with pytest.raises(hpe.HpeError, match="counted twice"):
        hpe.run(manifest("b"), tmp_path / "store")


def tonight(folder, *starts, ids=False):
    rows = [f"tonight.mp4,h,{start},{f'n{start[8:10]}' * ids}" for start in starts]
    return write(folder / "m.csv", "\n".join(["path,household_id,start_time,recording_id", *rows]))


NIGHTS = "2026-03-01T20:00:00Z", "2026-03-02T20:00:00Z"
SECOND_NIGHT = "tonight@20260302T200000Z"


def test_a_camera_that_writes_one_name_every_night(tmp_path, clip, other_clip):
    store = tmp_path / "store"
    for source, start, ad in zip((clip, other_clip), NIGHTS, "xy", strict=True):
        put(source, tmp_path / "tonight.mp4")
        log = write(tmp_path / "ads.csv", f"recording_id,ad_id,start,duration\ntonight,{ad},0,4")
        done = hpe.run(tonight(tmp_path, start), store, ads=log)
    for start in NIGHTS:  # neither night's manifest, given again, changes anything
        assert hpe.run(tonight(tmp_path, start), store).extracted == 0
        assert attentive_s(done.store) == {"tonight": 3, SECOND_NIGHT: 0}
        assert done.store.ad_metrics[["ad_id", "attentive_s"]].values.tolist() == [
            ["x", 3],
            ["y", 0],
        ]
    assert hpe.run(tonight(tmp_path, "2026-03-02T21:00:00Z"), store).extracted == 0
    assert done.store.recording(SECOND_NIGHT).start_time.hour == 21
    with pytest.raises(hpe.HpeError, match=r"any of 2 nights.*tonight@20260301T200000Z"):
        hpe.aggregate(store, ads=log)
    write(log, "recording_id,ad_id,start,duration\ntonight@20260301T200000Z,z,0,4")
    assert hpe.aggregate(store, ads=log).store.ad_metrics.ad_id.tolist() == ["z", "y"]


@pytest.mark.usefixtures("no_report")
def test_a_manifest_that_keeps_the_earlier_nights_of_one_name(tmp_path, clip, other_clip):
    for count, source in enumerate((clip, other_clip), 1):
        put(source, tmp_path / "tonight.mp4")
        done = hpe.run(tonight(tmp_path, *NIGHTS[:count], ids=True), tmp_path / "store")
    assert done.complete and attentive_s(done.store) == {"n01": 3, "n02": 0}


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.usefixtures("no_report")
def test_a_night_on_which_the_camera_wrote_nothing(tmp_path, clip, other_clip, is_deleted):
    path, now = put(clip, tmp_path / "tonight.mp4"), datetime.now(UTC)
    first, second = (f"{now + timedelta(hours=hours):%FT%TZ}" for hours in (-7, 17))
    hpe.run(tonight(tmp_path, first), tmp_path / "store")
    if is_deleted:
        path.unlink()
    for _ in range(2):
        done = hpe.run(tonight(tmp_path, second), tmp_path / "store")
        assert len(done.failed) == 1 and attentive_s(done.store) == {"tonight": 3}
        assert done.store.recording("tonight").start_time == pd.Timestamp(first)
    put(other_clip, path)
    done = hpe.run(tonight(tmp_path, second), tmp_path / "store")
    assert done.complete and list(attentive_s(done.store).values()) == [3, 0]


@pytest.mark.usefixtures("no_report")
def test_old_results_stand_wherever_a_second_extraction_stops(tmp_path, clip, monkeypatch):
    video = put(clip, tmp_path / "v/a.mp4")
    before = hpe.run(video, tmp_path / "before", ads=write(tmp_path / "ads.csv", ADS)).store
    rates = set()
    for store in stopped_at_each_change(
        monkeypatch, tmp_path / "before", tmp_path, lambda s: hpe.extract(video, s, samples_per_s=2)
    ):
        after = hpe.aggregate(store).store
        assert after.ad_metrics.attention_rate.item() == approx(0.75)
        assert len(after.frames) == len(after.faces) and hpe.status(store)["problems"] == []
        rates.add(len(after.frames) / 4)
        if len(after.frames) == 20:  # and they outlast the footage
            manifest = write(tmp_path / "m.csv", "path,recording_id\ndeleted.mp4,a")
            assert hpe.run(manifest, store).complete
            assert_same(after, before, ["frames", "faces", "spans"])
    assert rates == {5, 2}


@pytest.mark.parametrize("share", [0.0, 0.6])
@pytest.mark.usefixtures("no_report")
def test_a_replacement_that_fails_is_reported_and_replaces_nothing(tmp_path, share):
    video = staging.film(tmp_path / "a.mkv", staging.frames(8, staging.glancing))
    hpe.run(video, tmp_path / "before", ads=write(tmp_path / "ads.csv", ADS))
    store, whole = shutil.copytree(tmp_path / "before", tmp_path / "store"), video.read_bytes()
    video.write_bytes(whole[: int(share * len(whole))])
    for extracted in (1, 0):
        done = hpe.run(video, store)
        assert done.extracted == extracted and "earlier results stand" in done.failed["a"]
        assert_same(done.store, hpe.Store(tmp_path / "before"), RESULTS)
    assert hpe.status(store)["problems"][0]["status"] == "failed"
    video.write_bytes(whole)
    assert hpe.run(video, store).complete


@pytest.mark.usefixtures("no_report")
def test_decoding_only_the_ads_never_replaces_a_whole_decoding(tmp_path):
    video = staging.film(tmp_path / "a.mp4", staging.frames(16, staging.glancing))
    hpe.run(video, tmp_path / "store", ads=write(tmp_path / "ads.csv", ADS))
    done = hpe.run(video, tmp_path / "store", ads_only=True, samples_per_s=2)
    assert done.extracted == 1 and done.store.recording("a").measured_s == 16


SETTINGS = """[extraction]
samples_per_s = 2
[attention]
yaw_tolerance_deg = 80
[inputs]
start_time_pattern = "%Y%m%d_%H%M%S"
timezone = "Europe/London"
[job]
ads_only = true"""


def test_the_store_remembers_its_settings(tmp_path, clip):
    put(clip, tmp_path / "20260301_200000.mp4")
    manifest = write(tmp_path / "m.csv", "path,household_id\n20260301_200000.mp4,h")
    ads = write(tmp_path / "ads.csv", "ad_id,start,duration\nx,2026-03-01 20:00:00,4")
    store, settings = tmp_path / "store", write(tmp_path / "hpe.toml", SETTINGS)
    first = hpe.run(manifest, store, ads=ads, settings=settings, workers=1).store
    shutil.copytree(store, tmp_path / "before")
    for given in None, hpe.Settings(), write(settings, "[ads]\nbreak_gap_s = 10"):
        done = hpe.run(manifest, store, ads=ads, settings=given)
        assert (done.extracted, done.sessions_aggregated) == (0, 0)
    assert hpe.check(manifest, out=store).to_extract == 0 and first.settings.job.workers is None
    assert_same(first, hpe.Store(tmp_path / "before"))
    assert first.ad_metrics.attention_rate.item() == 1

    write(settings, '[attention]\nyaw_tolerance_deg = ""\n[inputs]\nstart_time_pattern = ""')
    assert hpe.run(manifest, store, settings=settings).extracted == 0
    assert first.ad_metrics.attention_rate.item() == 0.75
    with pytest.raises(hpe.HpeError, match="does not exist"):
        hpe.run(manifest, store, ads=tmp_path / "none.csv", samples_per_s=3)
    assert first.settings.extraction.samples_per_s == 2
    assert hpe.run(manifest, store, ads_only=False).extracted == 1 and first.settings.job.ads_only


@pytest.mark.parametrize("table", tables.BY_RECORDING)
@pytest.mark.parametrize("loss", [os.unlink, lambda path: os.truncate(path, 100)])
@pytest.mark.usefixtures("no_report")
def test_a_lost_file_of_rows_is_reported_and_extracted_again(videos, tmp_path, table, loss):
    before = hpe.run(videos, tmp_path / "before", ads=write(tmp_path / "ads.csv", ADS)).store
    store = shutil.copytree(tmp_path / "before", tmp_path / "store")
    loss(next(store.glob(f"{table}/date=*/b-*")))
    assert [problem["recording_id"] for problem in hpe.status(store)["problems"]] == ["b"]
    done = hpe.aggregate(store, min_look_s=0.45)
    assert list(done.failed_sessions) == ["b"] and f"{table}/date=" in done.failed_sessions["b"]
    assert_same(done.store, before, [*tables.BY_DATE, "ad_metrics"])
    again = hpe.run(videos, store)
    assert again.complete and again.extracted == 1
    assert_same(again.store, before)


def test_a_lost_derived_file_is_made_again_and_a_lost_catalogue_erases_nothing(tmp_path):
    store = scripted.make(tmp_path / "store", ("a", "aaas"))
    hpe.aggregate(store, ads=write(tmp_path / "ads.csv", ADS))
    before = hpe.Store(shutil.copytree(store, tmp_path / "before"))
    (store / paths.of_date("exposures", scripted.DAY)).unlink()
    assert_same(hpe.aggregate(store).store, before)
    shutil.rmtree(store / "_state")
    with pytest.raises(hpe.HpeError, match="Restore its _state"):
        hpe.aggregate(store)
    assert_same(hpe.Store(store), before)


def test_a_session_that_cannot_be_aggregated_fails_alone(tmp_path):
    recordings = [(name, "aaas", {"household_id": "h"}) for name in ("a", "b")]
    store = scripted.make(tmp_path / "store", *recordings, ("c", "aass"))
    broken = store / paths.of_recording("faces", scripted.DAY, "b")
    whole = broken.read_bytes()
    pd.read_parquet(broken).assign(colours=[[1]] * 20).to_parquet(broken)
    done = cli("aggregate", store, "--ads", write(tmp_path / "ads.csv", ADS))
    assert done.returncode == 3 and "Not aggregated: b: faces/" in done.stdout
    assert "Not aggregated: b: faces/" in cli("status", store).stdout
    airings = hpe.Store(store).airings.set_index("session_id")
    assert airings.attentive_s.to_dict() == {"a": 3, "b": 0, "c": 2}
    assert airings.reason.dropna().to_dict() == {"b": "not aggregated"}
    page = (store / hpe.report(store)).read_text(encoding="utf-8")
    assert "Sessions that could not be aggregated" in page and "ValueError" not in page
    assert cli("forget", store, "--household", "c").returncode == 0
    broken.write_bytes(whole)
    done = hpe.aggregate(store)
    assert done.complete and done.store.ad_metrics.attentive_s.item() == 6
    assert hpe.status(store)["failed_sessions"] == []


def naming(store, word):
    """Return the files of a store that hold a word, in their path or anywhere in their content."""

    def text(path):
        if path.suffix == ".parquet":
            return pd.read_parquet(path).to_csv()
        if path.suffix == ".xlsx":
            return "".join(s.to_csv() for s in pd.read_excel(path, sheet_name=None).values())
        return path.read_text("latin-1")

    files = {str(path.relative_to(store)): path for path in store.rglob("*") if path.is_file()}
    return [name for name, path in files.items() if word in name + text(path)]


@pytest.fixture
def with_smiths(tmp_path, clip, other_clip):
    put(clip, tmp_path / "smiths/1.mp4"), put(other_clip, tmp_path / "joneses/1.mp4")
    manifest = write(
        tmp_path / "m.csv",
        "path,household_id,postcode\nsmiths/1.mp4,smiths,smiths-N1\njoneses/1.mp4,joneses,E2",
    )
    ads = write(
        tmp_path / "ads.csv",
        """recording_id,household_id,ad_id,start,duration
        smiths/1,,x,0,4
        smiths/never,,x,0,4
        cam_smiths_3,,x,0,4
        unrelated-id,smiths,x,0,4
        smith-lane/1,smith-lane,x,0,4
        joneses/1,,x,0,4
        joneses/never,,x,0,4""",
    )
    return manifest, ads, hpe.run(manifest, tmp_path / "store", ads=ads).store


def test_forget_leaves_no_byte_that_names_the_home(tmp_path, with_smiths):
    (manifest, ads, opened), store = with_smiths, tmp_path / "store"
    hpe.report(store, out=store / "march.html")
    hpe.report(store, out=store / "clients/acme")
    shutil.copy(store / "report.xlsx", store / "copy.xlsx")
    for name in ("smiths", "joneses"):
        hpe.overlay(store, f"{name}/1", store / f"check-{name[0]}.mp4", end_s=1)
    write(store / "notes.txt", "ours")
    hpe.forget(store, "smiths")
    assert naming(store, "smiths") == naming(store, "unrelated") == []
    left = {path.name for path in store.iterdir()} - set(tables.ALL)
    assert left == {"_state", "store.json", "notes.txt", "check-j.mp4"} | {
        "report.html",
        "report.xlsx",
        "exports",
    }
    assert opened.airings.reason.fillna("counted").value_counts().to_dict() == {
        "no recording": 2,
        "counted": 1,
    }
    write(manifest, f"{manifest.read_text()}later.mp4,smiths,")
    hpe.run(manifest, store, ads=write(ads, f"{ads.read_text()}later,,x,0,4"))
    assert naming(store, "smiths") == [] and len(opened.airings) == 3


def test_forget_can_be_stopped_anywhere_and_run_again(tmp_path, with_smiths, monkeypatch):
    # Drawing the report again after every stop would take most of the time.
    monkeypatch.setattr("hpe.jobs.report.writing.write", lambda *_: None)
    for store in stopped_at_each_change(
        monkeypatch, tmp_path / "store", tmp_path, lambda store: hpe.forget(store, "smiths")
    ):
        hpe.forget(store, "smiths")
        assert naming(store, "smiths") == [] and attentive_s(hpe.Store(store)) == {"joneses/1": 0}

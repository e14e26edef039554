"""The job from end to end, on real video, Dask and Parquet."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.jobs.demo import panel
from hpe.schemas import tables
from tests import cameras, staging
from tests.staging import assert_same, cli, write

ADS = "ad_id,start,duration\n007,0,2\n7,2,2"


def test_the_demo_recovers_its_script(demo):
    found = hpe.validate(demo / "store", demo / "truth.csv")
    assert found.overall["accuracy"] >= 0.95 and found.overall["viewers"] == found.overall["seats"]
    metrics = pd.read_parquet(demo / "store/ad_metrics").set_index("ad_id")
    assert metrics.attention_rate.to_dict() == approx(panel.scripted_rates().to_dict(), abs=0.07)
    assert metrics.attention_rate_low.notna().all()
    page = (demo / "store/report.html").read_text(encoding="utf-8")
    assert "staged" in page and "2 s off" not in page  # every ad was heard, so no clock is in doubt


def test_the_demo_leaves_a_folder_that_is_not_its_own(videos):
    assert cli("demo", "--out", videos).returncode == 2 and len(list(videos.iterdir())) == 3


def test_the_staged_panel(panel_store, shared):
    truth = pd.read_csv(shared / "panel/truth_ads.csv", dtype={"ad_id": str}).set_index("ad_id")
    rates = pd.read_parquet(panel_store / "ad_metrics").set_index("ad_id").attention_rate
    assert rates.to_dict() == approx(truth.attention_rate.to_dict(), abs=0.05)
    found = hpe.validate(panel_store, shared / "panel/truth.csv")
    assert found.overall["accuracy"] >= 0.95
    assert found.by_recording.viewers.tolist() == found.by_recording.seats.tolist()
    assert all(row[state] / row.sum() >= 0.8 for state, row in found.confusion.iterrows())


def test_a_rerun_opens_no_video_and_a_second_night_adds_to_the_first(videos, tmp_path):
    store, ads = tmp_path / "store", write(tmp_path / "ads.csv", ADS)
    first = hpe.run(videos, store, ads=ads)
    assert pd.read_parquet(store / "ad_metrics")[["ad_id", "present_s"]].values.tolist() == [
        ["007", 6],
        ["7", 6],
    ]
    before = staging.contents(first.store)
    for path in videos.iterdir():  # the same size and time, so only opening it would show this
        stat = path.stat()
        path.write_bytes(bytes(stat.st_size))
        os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    again = hpe.run(videos, store, ads=ads)
    assert (again.extracted, again.sessions_aggregated) == (0, 0)
    assert all(rows.equals(before[name]) for name, rows in staging.contents(again.store).items())
    night = staging.film(tmp_path / "d.mp4", staging.frames(4, staging.glancing))
    assert hpe.run(night, store, ads=ads).store.ad_metrics.airings.tolist() == [4, 4]


def test_one_bad_video_fails_alone_tonight_and_is_still_reported_tomorrow(videos, tmp_path):
    (videos / "b.mp4").write_text("nothing")
    for extracted in (3, 0):
        done = cli("run", videos, "--out", tmp_path / "store")
        assert done.returncode == 3 and f"{extracted} extracted now; 1 failed" in done.stdout
    assert "\x1b" not in done.stderr
    assert pd.read_parquet(tmp_path / "store/recordings").status.tolist() == ["ok", "failed", "ok"]
    status = json.loads(cli("status", tmp_path / "store", "--json").stdout)
    assert status["recordings"]["failed"] == 1 and status["hours"] == approx(8 / 3600)
    assert [(run["ok"], list(run["errors"])) for run in status["runs"]] == [(2, ["b"]), (0, [])]
    assert "not a video" in cli("status", tmp_path / "store").stdout


@pytest.mark.usefixtures("no_report")
def test_a_night_of_nothing_but_a_bad_video_leaves_every_table_readable(tmp_path):
    (tmp_path / "bad.mp4").touch()
    hpe.run(tmp_path / "bad.mp4", tmp_path / "store")
    for name, schema in tables.ALL.items():
        rows = pd.read_parquet(tmp_path / "store" / name)
        assert set(schema.names) <= set(rows) and len(rows) == (name in ("recordings", "sessions"))


@pytest.mark.usefixtures("no_report")
def test_corrections_need_no_decoding_and_leave_no_stale_row(videos, tmp_path):
    header = "path,household_id,weight,start_time,clock_offset_s"
    wrong = write(
        videos / "wrong.csv",
        f"{header}\na.mp4,h,1,2026-03-01T20:00:00Z,0\nb.mp4,h,1,2026-03-02T20:00:00Z,0",
    )
    right = write(
        videos / "right.csv",
        f"{header}\na.mp4,g,2,2026-03-02T20:00:00Z,1\nb.mp4,h,1,2026-03-02T20:00:00Z,0",
    )
    ads = write(tmp_path / "ads.csv", "ad_id,start,duration\nx,2026-03-02T20:00:01Z,2")
    hpe.run(wrong, tmp_path / "corrected", ads=ads)
    corrected = hpe.run(right, tmp_path / "corrected")
    assert corrected.extracted == 0 and corrected.store.ad_metrics.attention_rate.item() == approx(
        5 / 6
    )
    assert_same(corrected.store, hpe.run(right, tmp_path / "fresh", ads=ads).store)


def test_what_changed_is_extracted_again_with_the_reason(videos, tmp_path):
    store = tmp_path / "store"
    hpe.extract(videos, store)
    cameras.copy(videos / "b.mp4", videos / "a.mp4", lambda n, packet: packet if n < 20 else None)
    assert "the file changed: 1" in cli("extract", videos, "--out", store).stderr
    assert hpe.Store(store).frames.groupby("recording_id").size().tolist() == [10, 20, 20]
    said = cli("run", videos / "b.mp4", "--out", store, "--samples-per-s", 2).stderr
    assert "samples_per_s 5.0 to 2.0" in said and "mixes 2 sets" in said
    assert "2 different sets of settings" in (store / "report.html").read_text(encoding="utf-8")


def test_a_changed_model_is_extracted_again(clip, tmp_path):
    hpe.extract(clip, tmp_path / "store")
    from hpe import weights

    (tmp_path / "face.onnx").write_bytes(
        weights.locate("face.onnx").read_bytes() + b"\x32\x01x"
    )  # adds a doc string
    assert (
        "a model changed (face.onnx)"
        in cli("extract", clip, "--out", tmp_path / "store", "--model-dir", tmp_path).stderr
    )


@pytest.mark.usefixtures("no_report")
def test_moved_footage_and_a_moved_store_are_known_and_another_video_is_refused(videos, tmp_path):
    hpe.run(videos, tmp_path / "store")
    store, videos = (shutil.move(path, f"{path}-moved") for path in (tmp_path / "store", videos))
    assert hpe.run(videos, store).extracted == 0
    other = staging.film(tmp_path / "a.mp4", staging.frames(1, staging.glancing))
    with pytest.raises(hpe.HpeError, match="Give it a recording_id"):
        hpe.run(other, store)
    assert hpe.Store(store).recording("a").duration_s == 4


@pytest.mark.usefixtures("no_report")
def test_awkward_ids_stay_text_and_inside_the_store(videos, tmp_path):
    ids = ["../../é =1", "007", "7"]
    write(
        videos / "m.csv",
        "path,recording_id\n" + "\n".join(f"{n}.mp4,{i}" for n, i in zip("abc", ids, strict=True)),
    )
    hpe.run(videos / "m.csv", tmp_path / "a store=1")
    assert sorted(pd.read_parquet(tmp_path / "a store=1/faces").recording_id.unique()) == ids
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a store=1", "videos"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--ads", "missing.csv"], "missing.csv does not exist"),
        (["--samples-per-s", "0"], "samples_per_s"),
        (["--ads-only"], "needs an ad log"),
        (["--detector", "yunet", "--model-dir", "."], "has no face_detection_yunet"),
        (["--workers", "2", "--scheduler", "tcp://127.0.0.1:1"], "not both"),
    ],
)
def test_a_refusal_exits_2_and_makes_no_store(videos, tmp_path, arguments, message):
    done = cli("run", videos, "--out", "store", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.usefixtures("no_report")
def test_a_folder_of_other_things_is_not_made_a_store(videos):
    with pytest.raises(hpe.HpeError, match="not a store, and not empty"):
        hpe.run(videos, videos)


def test_a_report_is_refused_until_the_store_is_aggregated(videos, tmp_path):
    hpe.extract(videos, tmp_path / "store", ads=write(tmp_path / "ads.csv", ADS))
    with pytest.raises(hpe.HpeError, match="hpe aggregate"):
        hpe.report(tmp_path / "store")
    assert len(hpe.aggregate(tmp_path / "store").store.airings) == 6


@pytest.mark.usefixtures("no_report")
def test_ads_only_knows_what_it_skipped_and_a_corrected_log_extracts_it(tmp_path):
    video = staging.film(
        tmp_path / "long.mp4", staging.frames(40, lambda t: staging.glancing(t % 4))
    )
    store = hpe.run(
        video,
        tmp_path / "store",
        ads=write(tmp_path / "ads.csv", "ad_id,start,duration\nx,8,4"),
        ads_only=True,
    ).store
    assert store.recording("long")[["status", "duration_s", "measured_s"]].tolist() == [
        "ok",
        40,
        approx(14, abs=0.3),
    ]
    assert store.sessions.skipped_s.item() == approx(26, abs=0.3)
    assert hpe.run(video, tmp_path / "store", ads_only=True).extracted == 0
    hpe.aggregate(
        tmp_path / "store", ads=write(tmp_path / "ads.csv", "ad_id,start,duration\nx,28,4")
    )
    assert store.airings.reason.item() == "skipped"
    assert hpe.run(video, tmp_path / "store", ads_only=True).extracted == 1
    assert store.ad_metrics.attention_rate.item() == approx(0.75, abs=0.02)


def test_check_sizes_the_job_and_writes_nothing(videos, tmp_path):
    (videos / "c.mp4").write_text("nothing")
    ads = write(
        tmp_path / "ads.csv", "recording_id,ad_id,start,duration\na,x,0,2\na,x,60,2\nz,x,0,2"
    )
    done = cli("check", videos, "--ads", ads, "--out", tmp_path / "store")
    assert done.returncode == 3 and not (tmp_path / "store").exists()
    for words in (
        "(0:00:08)",
        "Unreadable: c: The file is not a video",
        "1 of 3",
        "will take about 0:00:",
    ):
        assert words in done.stdout


def test_forget_removes_a_home_for_good(videos, tmp_path):
    manifest = write(
        videos / "m.csv",
        "path,recording_id,household_id\na.mp4,smith-1,smiths\nb.mp4,b,other\nnone.mp4,smith-2,smiths",
    )
    ads = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nsmith-1,x,0,2\nb,x,0,2")
    store = tmp_path / "store"
    hpe.run(manifest, store, ads=ads)
    assert cli("forget", store, "--household", "smith").returncode == 2
    assert cli("forget", store, "--household", "smiths").returncode == 0
    for _ in range(2):
        for path in (path for path in store.rglob("*") if path.is_file()):
            text = (
                pd.read_parquet(path).to_csv()
                if path.suffix == ".parquet"
                else path.read_text("latin-1")
            )
            assert "smith" not in text + str(path.relative_to(store)), path
        assert hpe.Store(store).ad_metrics.households.item() == 1
        assert hpe.run(manifest, store, ads=ads).extracted == 0


def test_reading_results_and_help_load_no_heavy_library(demo):
    script = """import sys, hpe, hpe.jobs.cli
assert not {"pandas", "numpy", "pydantic"} & set(sys.modules)
assert len(hpe.Store(sys.argv[1]).ad_metrics) == len(hpe.analyse(sys.argv[1]).ads) == 3
assert not {"cv2", "av", "onnxruntime", "torch", "distributed"} & set(sys.modules)"""
    subprocess.run([sys.executable, "-c", script, demo / "store"], check=True)

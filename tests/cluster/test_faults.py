"""Whatever goes wrong, with real processes, the next run ends as an undisturbed one."""

import json
import os
import resource
import shutil
import signal
import sys

import pandas as pd
import psutil
import pytest

import hpe
from hpe.jobs.store import results
from hpe.schemas import paths, tables
from tests import scripted
from tests.cluster.conftest import gone, until
from tests.jobs.stopping import stopped_at_each_change
from tests.staging import assert_same, cli_process, command, write


def test_a_video_that_crashes_hangs_or_eats_memory_fails_alone(hazards, videos, tmp_path):
    for name in ("crash", "hang", "greedy", "flaky"):
        shutil.copy(videos / "a.mp4", videos / f"{name}.mp4")
    settings = write(tmp_path / "hpe.toml", "[job]\nstall_s = 12\nmemory_mb = 500")
    done = cli_process(
        "extract",
        f"hazard://{videos}",
        "--out",
        tmp_path / "store",
        "--settings",
        settings,
        "--workers",
        2,
    )
    errors = hpe.Store(tmp_path / "store").recordings.set_index("recording_id").error
    assert done.returncode == 3 and list(errors.index[errors.isna()]) == ["a", "b", "c", "flaky"]
    assert (
        "SIGSEGV" in errors.crash
        and "no progress for 12 s" in errors.hang
        and "memory limit" in errors.greedy
    )
    assert (videos / "flaky.tried").exists()


@pytest.fixture
def broken(tmp_path, monkeypatch):
    """Run this code at the start of each worker's child, as an unfit library would be there."""
    (tmp_path / "site").mkdir()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def install(code):
        hook = f"import sys\nif 'hpe.cluster.child' in sys.orig_argv[-1]:\n    exec({code!r})"
        (tmp_path / "site/sitecustomize.py").write_text(hook)

    return install


def test_a_fault_of_the_program_exits_1_blames_no_video_and_writes_no_report(
    night, tmp_path, broken
):
    broken("import av; av.open = lambda: None")
    done = cli_process("run", night[0], "--ads", night[1], "--out", tmp_path / "store")
    assert done.returncode == 1 and "hpe itself failed" in done.stderr, done.stderr
    assert "TypeError" in done.stderr and "(4 times)" in done.stderr
    assert not (tmp_path / "store/report.html").exists()
    status = hpe.status(tmp_path / "store")
    assert status["problems"] == [] and status["recordings"]["pending"] == 4
    assert status["runs"][-1]["ended"] == "failed"
    with pytest.raises(hpe.HpeError, match="hpe itself failed"):
        hpe.check(night[0], workers=1)
    broken("")
    assert_same(hpe.run(night[0], tmp_path / "store").store, night[2])


@pytest.mark.parametrize(
    ("code", "command", "cause"),
    [
        ("import os; os.abort()", "extract", "SIGABRT"),
        ("import hpe.viewers.classify as c; del c.classify", "aggregate", "AttributeError"),
    ],
)
def test_a_crash_at_the_start_and_a_fault_in_aggregation_are_the_programs_too(
    night, tmp_path, broken, code, command, cause
):
    store = shutil.copytree(night[2].files.location, tmp_path / "store")
    broken(code)
    with pytest.raises(hpe.HpeError, match=f"(?s)hpe itself failed.*{cause}"):
        if command == "extract":
            hpe.extract(night[0] / "a.mp4", store, samples_per_s=2)
        else:
            hpe.aggregate(store, min_look_s=0.4, workers=1)
    assert_same(hpe.Store(store), night[2])


def test_a_fault_that_one_video_brings_out_costs_the_night_no_other(night, tmp_path, broken):
    broken(
        "import hpe.jobs.stages.extract_worker as v; own = v.extract\n"
        "v.extract = lambda task: own(task) if task.recording_id != 'a' else 1 / 0"
    )
    with pytest.raises(hpe.HpeError, match="ZeroDivisionError"):
        hpe.run(night[0], tmp_path / "store", ads=night[1], workers=1)
    assert hpe.Store(tmp_path / "store").ad_metrics.airings.tolist() == [3, 3]
    assert (tmp_path / "store/report.html").exists()


@pytest.mark.usefixtures("no_report")
def test_a_file_caught_in_mid_upload_is_done_again_whole(night, tmp_path):
    videos = shutil.copytree(night[0], tmp_path / "videos")
    whole = (videos / "a.mp4").read_bytes()
    (videos / "a.mp4").write_bytes(whole[: len(whole) // 2])
    assert not hpe.run(videos, tmp_path / "store", ads=night[1]).complete
    (videos / "a.mp4").write_bytes(whole)
    again = hpe.run(videos, tmp_path / "store")
    assert again.extracted == 1
    assert_same(again.store, night[2])


@pytest.mark.parametrize(
    ("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130)]
)
def test_a_stopped_driver_leaves_no_process_and_the_next_run_finishes(gated, spawn, how, code):
    driver = spawn(command(*gated.arguments, "--workers", 1))
    gated.reached()
    children = psutil.Process(driver.pid).children(recursive=True)
    driver.send_signal(how)
    assert driver.wait(60) == code and "Traceback" not in driver.said()
    assert children and until(lambda: gone(children))
    gated.open()
    again = cli_process(*gated.arguments)
    assert again.returncode == 0 and "2 extracted now" in again.stdout
    assert_same(hpe.Store(gated.store), gated.undisturbed)
    assert hpe.status(gated.store)["runs"][0]["ended"] == ("killed" if code < 0 else "interrupted")


def test_a_second_run_is_refused_a_killed_child_is_replaced_and_only_loopback_is_used(gated, spawn):
    driver = spawn(command(*gated.arguments, "--workers", 1))
    gated.reached()
    second = cli_process(*gated.arguments)
    assert second.returncode == 2 and "Another run is writing" in second.stderr
    assert hpe.status(gated.store)["running"]
    processes = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children()]
    ends = {
        end.ip for p in processes for c in p.net_connections() for end in (c.laddr, c.raddr) if end
    }
    assert ends == {"127.0.0.1"}
    processes[1].kill()
    gated.open()
    assert driver.wait(120) == 0
    assert_same(hpe.Store(gated.store), gated.undisturbed)


def test_a_run_looks_up_no_name_and_connects_to_nothing_but_itself(clip, tmp_path, monkeypatch):
    watch = f"""import sys
def note(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        host = arguments[0] if "get" in event else arguments[1][0]
        print(host, file=open({str(tmp_path / "hosts")!r}, "a"))
        if host != "127.0.0.1":
            raise OSError("only loopback is allowed")
sys.addaudithook(note)"""
    (tmp_path / "sitecustomize.py").write_text(watch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert cli_process("run", clip, "--out", tmp_path / "store").returncode == 0
    assert set((tmp_path / "hosts").read_text().split()) == {"127.0.0.1"}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the size of files")
@pytest.mark.usefixtures("no_report")
def test_a_disk_that_takes_no_more_stops_the_run_and_blames_no_video(night, tmp_path):
    arguments = "run", night[0], "--ads", night[1], "--out", tmp_path / "store"
    hpe.run(night[0] / "a.mp4", tmp_path / "store")
    full = cli_process(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
    )
    assert (
        full.returncode == 1 and "File too large" in full.stderr and "Traceback" not in full.stderr
    )
    assert hpe.Store(tmp_path / "store").recordings.status.tolist() == ["ok"]
    assert cli_process(*arguments).returncode == 0
    assert_same(hpe.Store(tmp_path / "store"), night[2])


@pytest.mark.usefixtures("no_report")
def test_a_worker_that_cannot_write_blames_no_video(night, tmp_path, monkeypatch):
    hpe.run(night[0] / "a.mp4", tmp_path / "store")
    blocked = tmp_path / "store" / paths.receipt("b")
    opened = results.open_batch

    def block_once_begun(files):
        blocked.mkdir(parents=True)
        return opened(files)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="could not write its"):
        patch.setattr(results, "open_batch", block_once_begun)
        hpe.run(night[0], tmp_path / "store", ads=night[1])
    blocked.rmdir()
    assert_same(hpe.run(night[0], tmp_path / "store", ads=night[1]).store, night[2])


def test_stopping_at_every_write_of_an_aggregation_doubles_and_loses_nothing(
    tmp_path, in_process, monkeypatch
):
    def on(day):
        return {"household_id": "h", "start": f"2026-03-0{day}T20:00:00+00:00"}

    before = scripted.make(
        tmp_path / "before", ("stays", "aaass", on(1)), ("moves", "assaa", on(2))
    )
    hpe.aggregate(before, ads=write(tmp_path / "old.csv", "ad_id,start,duration\nold,0,4"))
    scripted.make(before, ("moves", "assaa", on(1)))
    ads = write(tmp_path / "new.csv", "recording_id,ad_id,start,duration\nmoves,new,1,4")
    expected = hpe.aggregate(shutil.copytree(before, tmp_path / "expected"), ads=ads).store
    for store in stopped_at_each_change(
        monkeypatch, before, tmp_path, lambda store: hpe.aggregate(store, ads=ads)
    ):
        assert not any(
            pd.read_parquet(store / n).drop(columns="date").duplicated().any()
            for n in tables.BY_DATE
        )
        after = hpe.aggregate(store, ads=ads).store
        assert_same(after, expected, [*tables.BY_DATE, *tables.WHOLE])


def test_a_store_of_a_newer_format_is_refused(tmp_path):
    (tmp_path / "store.json").write_text(json.dumps({"format_version": paths.FORMAT_VERSION + 1}))
    done = cli_process("aggregate", tmp_path)
    assert (
        done.returncode == 2 and "Upgrade hpe" in done.stderr and len(list(tmp_path.iterdir())) == 1
    )

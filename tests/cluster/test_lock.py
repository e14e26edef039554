"""One run writes at a time, whatever the machines' names and clocks say. Readers hold up none."""

import os
import time
from pathlib import Path

import pytest

import hpe
from hpe.jobs.report import page
from hpe.jobs.store import lock
from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import StoreError
from tests import scripted
from tests.conftest import need
from tests.staging import write

NO_PROCESS = 2**22 + 1


def claim(files, machine, behind_s=0):
    content = {"machine": machine, "pid": NO_PROCESS, "renewed": time.time() - behind_s}
    files.write_json(f"{paths.LOCKS}/other.json", content)
    return files.path(f"{paths.LOCKS}/other.json")


def is_refused(files):
    try:
        with lock.exclusive(files):
            return False
    except StoreError as error:
        return "Another run is writing" in str(error)


def test_a_clones_claim_stands_and_a_killed_runs_does_not(tmp_path):
    boot_id = Path("/proc/sys/kernel/random/boot_id")
    need(boot_id.exists(), "Linux")
    files = Files(tmp_path)
    claim(files, lock._machine().replace(boot_id.read_text().strip(), "another"))
    assert is_refused(files)
    claim(files, lock._machine())
    assert not is_refused(files)


def test_a_claim_is_timed_by_the_stores_clock(tmp_path, monkeypatch):
    files = Files(tmp_path)
    claim(files, "slow", behind_s=125)
    assert is_refused(files)
    monkeypatch.setattr(lock, "LEASE_S", 1.0)
    os.utime(claim(files, "fast and killed", behind_s=-3600), (0, time.time() - 2))
    assert not is_refused(files)


def test_a_claim_that_is_being_renewed_stands_whatever_time_it_bears(tmp_path, monkeypatch):
    files = Files(tmp_path)

    def renew(_=0):
        os.utime(claim(files, "slow", behind_s=125), (0, time.time() - 125))

    renew()
    monkeypatch.setattr(lock.time, "sleep", renew)
    assert is_refused(files)


@pytest.fixture
def during_a_report(tmp_path, monkeypatch, in_process, no_report):
    """Do something to a store once a report of it has been worked out, and is being drawn."""
    store = scripted.make(tmp_path / "store", ("a", "aaas"), ("b", "asss"))
    log = write(tmp_path / "ads.csv", "ad_id,start,duration,brand\nx,0,4,Acme")
    hpe.aggregate(store, ads=log)
    monkeypatch.setattr("hpe.jobs.report.writing._chart_files", lambda _: {})

    def report(meanwhile, render=page.render, **options):
        monkeypatch.setattr(page, "render", lambda view: [meanwhile(store), render(view)][1])
        return hpe.report(store, **options)

    return report


def test_a_report_does_not_hold_up_the_night(during_a_report):
    nights = []
    made = during_a_report(lambda s: nights.append(hpe.aggregate(s, min_look_s=1)), brand="Acme")
    assert nights[0].sessions_aggregated == 2 and Path(made).exists()


def test_a_report_does_not_replace_the_nights_newer_one(during_a_report, tmp_path):
    with pytest.raises(StoreError, match="meanwhile"):
        during_a_report(lambda store: hpe.aggregate(store, min_look_s=1))
    assert not (tmp_path / "store/report.html").exists()


def test_a_report_leaves_nothing_of_a_home_that_is_forgotten_meanwhile(during_a_report, tmp_path):
    with pytest.raises(StoreError, match="was forgotten"):
        during_a_report(lambda store: hpe.forget(store, "b"), brand="Acme")
    assert not [path for path in (tmp_path / "store").glob("reports/**/*") if path.is_file()]

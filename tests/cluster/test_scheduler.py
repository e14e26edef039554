"""`--scheduler`, with real `dask scheduler` and `dask worker` processes on loopback."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import hpe
from tests.cluster.conftest import free_port, listening, until
from tests.conftest import need
from tests.staging import assert_same, cli_process, command

DASK = sys.executable, "-m", "dask"
LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


@pytest.fixture
def cluster(spawn):
    class Cluster:
        def __init__(self, protocol="tcp"):
            port = free_port()
            self.address = f"{protocol}://127.0.0.1:{port}"
            self.scheduler = spawn(
                [*DASK, "scheduler", *LOOPBACK, "--protocol", protocol, "--port", port]
            )
            until(lambda: listening(port))

        def worker(self, **environment):
            return spawn(
                [*DASK, "worker", self.address, *LOOPBACK, "--nthreads", 1, "--no-nanny"],
                **environment,
            )

    return Cluster


def test_workers_leave_and_join_during_the_run(gated, cluster, spawn):
    dask = cluster()
    first = dask.worker()
    driver = spawn(command(*gated.arguments, "--scheduler", dask.address))
    gated.reached()
    first.kill()
    first.wait()
    gated.open()
    dask.worker()
    assert driver.wait(180) == 0, driver.said()
    assert_same(hpe.Store(gated.store), gated.undisturbed)


def test_a_lost_scheduler_ends_the_run_and_the_next_finishes(gated, cluster, spawn):
    dask = cluster()
    worker = dask.worker()
    driver = spawn(
        command(*gated.arguments, "--scheduler", dask.address),
        DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT="5s",
    )
    gated.reached()
    dask.scheduler.kill()
    assert driver.wait(120) == 1 and "The cluster was lost" in driver.said()
    worker.kill()
    gated.open()
    assert cli_process(*gated.arguments).returncode == 0
    assert_same(hpe.Store(gated.store), gated.undisturbed)


def test_an_adaptive_cluster_without_workers_is_given_work(clip, tmp_path):
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **local) as dask:
        dask.adapt(minimum=0, maximum=1, interval="100ms")
        address = dask.scheduler_address
        done = hpe.extract(clip, tmp_path / "store", scheduler=address, wait_for_workers_s=30)
    assert done.complete and done.store.recording("clip").duration_s == 4


def test_tls(night, cluster, tmp_path, monkeypatch):
    need(shutil.which("openssl"), "openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION", "True")
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TLS__CA_FILE", str(certificate))
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT", str(certificate))
        monkeypatch.setenv(f"DASK_DISTRIBUTED__COMM__TLS__{role}__KEY", str(key))
    dask = cluster("tls")
    dask.worker()
    shutil.copytree(night[0], tmp_path / "videos")
    done = cli_process(
        "run",
        "videos",
        "--ads",
        night[1],
        "--out",
        "store",
        "--scheduler",
        dask.address,
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    assert_same(hpe.Store(tmp_path / "store"), night[2])


def test_a_worker_with_other_code_is_refused_at_the_start(clip, cluster, tmp_path):
    other = shutil.copytree(
        Path(hpe.__file__).parent,
        tmp_path / "other/hpe",
        ignore=shutil.ignore_patterns("*.npz", "__pycache__"),
    )
    (other / "angles.py").write_text(
        (other / "angles.py").read_text(encoding="utf-8") + "\n# patched\n", encoding="utf-8"
    )
    dask = cluster()
    dask.worker(PYTHONPATH=str(other.parent))
    done = cli_process("run", clip, "--out", tmp_path / "store", "--scheduler", dask.address)
    assert done.returncode == 2 and "Install the same on these workers" in done.stderr
    assert not (tmp_path / "store").exists()

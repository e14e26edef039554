"""Recordings and the store on a real S3 server, SeaweedFS, on loopback."""

import contextlib
import json
import shutil
from importlib.util import find_spec

import fsspec
import pytest

import hpe
from hpe.jobs.store import lock
from hpe.jobs.store.files import Files
from hpe.schemas import paths
from hpe.schemas.errors import OutageError, StoreError
from tests.cluster.conftest import free_port, listening, spawning, until
from tests.cluster.relay import Relay
from tests.conftest import need
from tests.staging import assert_same, cli_process, command, write

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@pytest.fixture(scope="module")
def server_port(tmp_path_factory):
    need(
        shutil.which("weed") and find_spec("s3fs"),
        "SeaweedFS's `weed` on the PATH, and the s3 extra",
    )
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    folder = tmp_path_factory.mktemp("seaweedfs")
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port()
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    }
    quiet = [
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
        "-s3.port.iceberg=0",
        "-master.volumeSizeLimitMB=64",
    ]
    arguments = ["weed", "server", "-s3", "-dir=.", f"-s3.config={folder / 's3.json'}", *quiet]
    with spawning(folder) as spawn:
        server = spawn([*arguments, *(f"-{name}={port}" for name, port in ports.items())])
        until(lambda: listening(ports["s3.port"]) or server.poll() is not None)
        assert server.poll() is None, server.said()
        yield ports["s3.port"]


@pytest.fixture
def s3(server_port, monkeypatch):
    relay = Relay(server_port)
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    environment |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{relay.port}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in (environment | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    filesystem = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    if not filesystem.exists("panel"):
        filesystem.mkdir("panel")

    def takes_writes():
        with contextlib.suppress(OSError):
            filesystem.pipe("panel/ready", b"yes")
            return True

    # A new server takes one write, and then holds up the next for 15 s while it warms up.
    for _ in range(2):
        until(takes_writes)
    filesystem.relay = relay
    type(filesystem).clear_instance_cache()  # which would keep an earlier test's address
    yield filesystem
    relay.close()


@pytest.fixture
def impatient(monkeypatch):
    """The client's own retries would make each outage last a minute."""
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")


def test_a_night_on_s3(s3, night, monkeypatch):
    s3.put(str(night[0]), "panel/videos", recursive=True)
    s3.put(str(night[1]), "panel/ads.csv")
    arguments = (
        "run",
        "s3://panel/videos",
        "--ads",
        "s3://panel/ads.csv",
        "--out",
        "s3://panel/store",
    )
    runs = [cli_process(*arguments), cli_process(*arguments)]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr
    assert "0 extracted now" in runs[1].stdout
    assert_same(hpe.Store("s3://panel/store"), night[2])
    runs.append(cli_process("forget", "s3://panel/store", "--household", "a"))
    assert set(hpe.Store("s3://panel/store").faces.recording_id) == {"b", "gated", "z"}

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-wrong")
    runs.append(cli_process(*arguments))
    assert runs[-1].returncode == 2 and "Traceback" not in runs[-1].stderr
    written = b"".join(s3.cat(s3.find("panel/store")).values()).decode("latin-1")
    written += hpe.Store("s3://panel/store").recordings.to_csv() + "".join(
        run.stdout + run.stderr for run in runs
    )
    assert KEY not in written and SECRET not in written


def test_an_outage_stops_the_run_and_blames_no_video(impatient, s3, gated, spawn):
    arguments = *gated.arguments[:-1], "s3://panel/stopped", "--workers", 1
    driver = spawn(command(*arguments))
    gated.reached()
    s3.relay.go_away()
    gated.open()
    assert driver.wait(200) == 1, driver.said()
    assert "s3://panel/stopped cannot be reached" in driver.said()
    assert "Traceback" not in driver.said()
    down = cli_process("status", "s3://panel/stopped")
    assert down.returncode == 1 and "cannot be reached" in down.stderr
    s3.relay.come_back()
    assert hpe.status("s3://panel/stopped")["problems"] == []
    assert cli_process(*arguments).returncode == 0
    assert_same(hpe.Store("s3://panel/stopped"), gated.undisturbed)


def test_a_claim_outlasts_an_outage_unless_another_run_took_over(impatient, s3, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_S", 2.0)
    monkeypatch.setattr(type(s3), "retries", 1)
    files = Files("s3://panel/claimed")

    def outage():
        refused = s3.relay.refused
        s3.relay.go_away()
        until(lambda: s3.relay.refused > refused + 10)  # several renewals
        with pytest.raises(OutageError):
            check_lock()

    with lock.exclusive(files) as check_lock:
        outage()
        s3.relay.come_back()
        before = lock.holder(files)["renewed"]
        until(lambda: lock.holder(files)["renewed"] > before + 2 * lock.LEASE_S)
        with pytest.raises(StoreError, match="Another run is writing"), lock.exclusive(files):
            pass
        check_lock()
        # A rival has found the claim lapsed, and has not yet removed it.
        rival = {"machine": "another", "pid": 1, "renewed": 1e12}
        files.write_json(f"{paths.LOCKS}/rival.json", rival)
        outage()
        s3.relay.come_back()
        with pytest.raises(StoreError, match="taken over"):
            check_lock()


def test_recordings_on_a_server_that_is_down_are_not_taken_for_bad_videos(
    impatient, s3, gated, clip, spawn
):
    s3.put(str(clip), "panel/remote.mp4")
    rows = f"hazard://{gated.videos}/gated.mp4,gated\ns3://panel/remote.mp4,remote"
    manifest = write(gated.videos / "m.csv", f"path,recording_id\n{rows}")
    arguments = "run", manifest, "--out", gated.store, "--workers", 1
    driver = spawn(command(*arguments))
    gated.reached()
    s3.relay.go_away()
    gated.open()
    assert driver.wait(200) == 1 and "whose server was down: 1" in driver.said()
    s3.relay.come_back()
    assert cli_process(*arguments).returncode == 0

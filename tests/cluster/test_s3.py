"""Recordings and the store on a real S3 server, SeaweedFS, on loopback."""

import json
import shutil
from importlib.util import find_spec

import fsspec
import pytest

import hpe
from tests.cluster.conftest import free_port, listening, until
from tests.conftest import need
from tests.staging import assert_same, cli

KEY, SECRET = "dummy-access-key", "dummy-secret-key"


@pytest.fixture
def s3(spawn, tmp_path, monkeypatch):
    need(
        shutil.which("weed") and find_spec("s3fs"),
        "SeaweedFS's `weed` on the PATH, and the s3 extra",
    )
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List"],
    }
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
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
    server = spawn(
        [
            "weed",
            "server",
            "-s3",
            "-dir=.",
            f"-s3.config={tmp_path / 's3.json'}",
            *quiet,
            *(f"-{n}={p}" for n, p in ports.items()),
        ]
    )
    assert (
        until(lambda: listening(ports["s3.port"]) or server.poll() is not None)
        and server.poll() is None
    ), server.said()
    environment = {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
    }
    environment |= {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    for name, value in (environment | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    filesystem = fsspec.filesystem("s3", skip_instance_cache=True, use_listings_cache=False)
    filesystem.mkdir("panel")
    return filesystem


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
    runs = [cli(*arguments), cli(*arguments)]
    assert [run.returncode for run in runs] == [0, 0], runs[0].stderr
    assert "0 extracted now" in runs[1].stdout
    assert_same(hpe.Store("s3://panel/store"), night[2])
    runs.append(cli("forget", "s3://panel/store", "--household", "a"))
    assert set(hpe.Store("s3://panel/store").faces.recording_id) == {"b", "gated", "z"}

    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", f"{SECRET}-wrong")
    runs.append(cli(*arguments))
    assert runs[-1].returncode == 2 and "Traceback" not in runs[-1].stderr
    written = b"".join(s3.cat(s3.find("panel/store")).values()).decode("latin-1")
    written += hpe.Store("s3://panel/store").recordings.to_csv() + "".join(
        run.stdout + run.stderr for run in runs
    )
    assert KEY not in written and SECRET not in written

"""Recordings and stores at URLs that hold more than a path."""

import os
import shutil
import sys
import zipfile

import paramiko
import pytest

import hpe
from hpe.jobs import locations
from hpe.jobs.sftp import KnownHosts
from hpe.jobs.store.files import Files
from hpe.schemas.errors import OutageError
from tests.cluster.conftest import free_port, listening, until
from tests.cluster.relay import Relay
from tests.staging import assert_same, cli_process, write

PASSWORD = "dummy-password"
SFTP_SERVER = f"""
import asyncio, sys, asyncssh

class Server(asyncssh.SSHServer):
    def password_auth_supported(self):
        return True

    def validate_password(self, user, password):
        return password == {PASSWORD!r}

async def serve():
    keys = [asyncssh.generate_private_key("ssh-ed25519")]
    await asyncssh.create_server(
        Server, "127.0.0.1", int(sys.argv[1]), server_host_keys=keys, sftp_factory=True
    )
    await asyncio.Future()

asyncio.run(serve())
"""


@pytest.fixture
def sftp(spawn, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))  # so that no real key is offered
    monkeypatch.delenv("SSH_AUTH_SOCK", raising=False)
    port = free_port()
    spawn([sys.executable, "-c", SFTP_SERVER, port])
    until(lambda: listening(port))
    relay = Relay(port)
    yield relay, f"sftp://me:{PASSWORD}@127.0.0.1:{relay.port}"
    relay.close()


def test_a_night_over_sftp(sftp, night, tmp_path):
    (relay, server), store = sftp, tmp_path / "store"
    arguments = "run", f"{server}{night[0]}", "--ads", f"{server}{night[1]}", "--out"
    runs = [cli_process(*arguments, f"{server}{store}") for _ in range(2)]
    assert [run.returncode for run in runs] == [0, 0], [run.stderr for run in runs]
    assert "0 extracted now" in runs[1].stdout
    assert_same(hpe.Store(f"{server}{store}"), night[2])
    relay.go_away()
    runs.append(cli_process(*arguments, store))
    assert runs[-1].returncode == 1 and "cannot be reached" in runs[-1].stderr
    said = "".join(run.stdout + run.stderr for run in runs)
    assert PASSWORD not in said + hpe.Store(store).recordings.to_csv() and "Traceback" not in said


def test_an_sftp_server_that_falls_silent_is_an_outage(sftp, tmp_path, monkeypatch):
    monkeypatch.setattr("hpe.jobs.sftp.SILENCE_S", 2)
    relay, server = sftp
    files = Files(f"{server}{tmp_path}")
    relay.is_silent = True
    with pytest.raises(OutageError, match="cannot be reached"):
        files.exists("a")
    relay.is_silent = False
    assert Files(f"{server}{tmp_path}").exists("")


@pytest.mark.parametrize("archive", ["", "zip://::"])
def test_an_sftp_server_with_another_key_is_refused(sftp, tmp_path, archive):
    (relay, server), key = sftp, paramiko.ECDSAKey.generate()
    (tmp_path / ".ssh").mkdir()
    write(
        tmp_path / ".ssh/known_hosts",
        f"[127.0.0.1]:{relay.port} {key.get_name()} {key.get_base64()}",
    )
    with pytest.raises(hpe.HpeError, match="is not the one in"):
        hpe.check(f"{archive}{server}{tmp_path}")


def test_an_sftp_server_elsewhere_must_be_known(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    key = paramiko.ECDSAKey.generate()
    offered = paramiko.SSHClient(), "nas.example", key
    with pytest.raises(hpe.HpeError, match="is not in"):
        KnownHosts().missing_host_key(*offered)
    (tmp_path / ".ssh").mkdir()
    write(tmp_path / ".ssh/known_hosts", f"nas.example {key.get_name()} {key.get_base64()}")
    KnownHosts().missing_host_key(*offered)


@pytest.mark.parametrize("inside", ["", "night@1", "night@1/*.mp4", "m.csv"])
def test_recordings_in_an_archive(clip, tmp_path, monkeypatch, inside):
    monkeypatch.chdir(tmp_path)
    with zipfile.ZipFile("videos.zip", "w") as archive:
        archive.write(clip, "night@1/a.mp4")
        archive.writestr("m.csv", "path\nnight@1/a.mp4")
    for extracted in (1, 0):
        done = hpe.extract(f"zip://{inside}::videos.zip", "store")
        assert done.complete and done.extracted == extracted
    assert done.store.recordings.source.item() == f"zip://night@1/a.mp4::{tmp_path}/videos.zip"


# Each path is what the file system's own `_strip_protocol` makes of the URL.
@pytest.mark.parametrize(
    ("url", "path", "other_path", "other_url"),
    [
        (
            "abfss://box@account.dfs.core.windows.net/panel/",
            "box/panel",
            "box/panel/a.mp4",
            "abfss://box@account.dfs.core.windows.net/panel/a.mp4",
        ),
        ("abfs://box@account.example", "box/", "box/a", "abfs://box@account.example/a"),
        ("s3://bucket/panel/m.csv", "bucket/panel/m.csv", "bucket/a.mp4", "s3://bucket/a.mp4"),
        ("sftp://[::1]:22/srv/m.csv", "/srv/m.csv", "/a?.mp4", "sftp://[::1]:22/a?.mp4"),
        ("zip://x/m.csv::s3://b/v.zip", "x/m.csv", "y/a.mp4", "zip://y/a.mp4::s3://b/v.zip"),
        ("simplecache::s3://b/panel", "b/panel", "b/panel/a", "simplecache::s3://b/panel/a"),
        ("memory://panel/m.csv", "/panel/m.csv", "/other/a", "memory:///other/a"),
    ],
)
def test_a_neighbour_keeps_the_rest_of_the_url(url, path, other_path, other_url):
    assert locations.sibling(url, path, other_path) == other_url
    assert locations.redacted(other_url) == other_url


def test_a_folder_run_follows_links_and_says_what_it_left(videos, tmp_path, monkeypatch):
    outside = tmp_path / "disk2"
    outside.mkdir()
    shutil.move(videos / "c.mp4", outside)
    (videos / "locked").mkdir()
    (videos / "sub").mkdir()
    shutil.move(videos / "b.mp4", videos / "sub")
    links = {"linked": outside, "again": videos / "sub", "loop": videos, "gone": tmp_path / "none"}
    for name, target in links.items():
        (videos / name).symlink_to(target)
    write(videos / "camera.xyz", "?")
    # Permissions do not bind root, so the refusal comes from a hook in the command's process.
    hook = """import sys
def refuse(event, arguments):
    if event == "os.scandir" and str(arguments[0]).endswith("locked"):
        raise PermissionError(13, "Permission denied")
sys.addaudithook(refuse)"""
    (tmp_path / "sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    for where in videos, videos / "**/*.mp4":
        done = cli_process("extract", where, "--out", videos / "store")
        assert done.returncode == 3 and "locked: The folder cannot be read" in done.stdout
        ids = hpe.Store(videos / "store").recordings.recording_id
        assert ids.tolist() == ["a", "linked/c", "sub/b"]
    done = cli_process("check", videos)
    assert "not named like a video: camera.xyz\n" in done.stderr and "parquet" not in done.stderr
    assert "Unreadable: gone: The link leads nowhere" in done.stdout

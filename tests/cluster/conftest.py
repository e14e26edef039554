import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import psutil
import pytest

import hpe
from tests.staging import write

# Below the ports that the system gives to connections, which could take one before its server does.
# Each of pytest's processes counts from its own start.
_PORTS = itertools.count(10000 + os.getpid() % 100 * 200)


def until(condition, timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def free_port():
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def gone(processes):
    def running(process):
        with contextlib.suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return not any(map(running, processes))


@contextlib.contextmanager
def spawning(root):
    """Start processes in working directories of their own, and end them with the block."""
    started = []

    def start(arguments, **environment):
        folder = root / f"process{len(started)}"
        folder.mkdir()
        with (folder / "log").open("w") as log:
            process = subprocess.Popen(
                list(map(str, arguments)),
                cwd=folder,
                stdout=log,
                stderr=log,
                env=os.environ | environment,
            )
        process.said = (folder / "log").read_text
        started.append(process)
        return process

    try:
        yield start
    finally:
        for process in started:
            process.kill()
            process.wait()


@pytest.fixture
def spawn(tmp_path):
    with spawning(tmp_path) as start:
        yield start


@pytest.fixture
def hazards(tmp_path, monkeypatch):
    """Install `hazard://` for the processes that the test starts."""
    site = tmp_path / "site"
    (site / "hazards-1.dist-info").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("hazards.py"), site)
    write(site / "hazards-1.dist-info/METADATA", "Name: hazards\nVersion: 1")
    write(
        site / "hazards-1.dist-info/entry_points.txt",
        "[fsspec.specs]\nhazard = hazards.HazardFileSystem",
    )
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)


@pytest.fixture(scope="session")
def night(tmp_path_factory, clip):
    """A night's inputs, and the store of an undisturbed run on them."""
    folder = tmp_path_factory.mktemp("night")
    (folder / "videos").mkdir()
    for name in ("a", "b", "gated", "z"):
        shutil.copy(clip, folder / f"videos/{name}.mp4")
    ads = write(folder / "ads.csv", "ad_id,start,duration\nx,0,2\ny,2,2")
    return folder / "videos", ads, hpe.run(folder / "videos", folder / "store", ads=ads).store


@pytest.fixture
def gated(night, hazards, tmp_path):
    """That night again, with a video that is read only once its gate is opened."""

    class Gated:
        videos = shutil.copytree(night[0], tmp_path / "videos")
        store, undisturbed = tmp_path / "store", night[2]
        arguments = ("run", f"hazard://{videos}", "--ads", night[1], "--out", store)

        def reached(self):
            until((self.videos / "gated.opened").exists)

        def open(self):
            (self.videos / "gated.go").touch()

    return Gated()

import os
import shutil
from pathlib import Path

import cv2
import pytest
from hypothesis import HealthCheck, settings

import hpe
from hpe.jobs.demo import panel
from tests import scripted, staging

settings.register_profile(
    "quick",
    max_examples=30,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
cv2.setNumThreads(1)


def need(present, what):
    """Skip without something that a fresh machine lacks. CI has everything, so there it fails."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")


class DataFolder:
    """Gives paths below `HPE_DATA`, and skips a test when it asks for one that is missing.

    Not everything can be fetched, so a folder that holds only some of the data is normal.
    """

    def __init__(self, root):
        self.root = root

    def glob(self, pattern):
        found = sorted(self.root.glob(pattern))
        need(found, f"{pattern} under HPE_DATA: see docs/data.md")
        return found

    def __truediv__(self, path):
        self.glob(path)
        return self.root / path


@pytest.fixture(scope="session", autouse=True)
def one_worker():
    """The tests already run two at a time, and each worker must start its own processes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hpe.cluster.pool.CPU_COUNT", 1)
        yield


@pytest.fixture(scope="session")
def shared():
    default = Path(__file__).parents[2] / "shared"
    return DataFolder(Path(os.environ.get("HPE_DATA", default)).resolve())


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    """Four seconds of one viewer, who turns away for the third."""
    path = tmp_path_factory.mktemp("clip") / "clip.mp4"
    staging.film(path, staging.frames(4, staging.glancing))
    return path


@pytest.fixture(scope="session")
def other_clip(tmp_path_factory):
    """Four seconds of a viewer who never watches."""
    path = tmp_path_factory.mktemp("other") / "other.mp4"
    return staging.film(path, staging.frames(4, lambda t: [staging.Person(yaw=56)]))


@pytest.fixture
def videos(tmp_path, clip):
    """A folder of three recordings: a, b and c."""
    (tmp_path / "videos").mkdir()
    for name in "abc":
        shutil.copy(clip, tmp_path / "videos" / f"{name}.mp4")
    return tmp_path / "videos"


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """The demo's folder, with its store. Copy the store before changing it."""
    folder = tmp_path_factory.mktemp("demo")
    assert panel.demo(folder, workers=2).complete
    return folder


@pytest.fixture(scope="session")
def panel_store(shared, tmp_path_factory):
    out = tmp_path_factory.mktemp("panel") / "store"
    assert hpe.run(shared / "panel/recordings.csv", out, ads=shared / "panel/ads.csv").complete
    return out


@pytest.fixture
def in_process(monkeypatch):
    for module in ("nightly", "forget", "check"):
        monkeypatch.setattr(f"hpe.jobs.commands.{module}.Pool", scripted.InProcess)


@pytest.fixture
def no_report(monkeypatch):
    """The report takes half of a small run's time, so tests that never open it leave it out."""
    monkeypatch.setattr("hpe.jobs.report.writing.write", lambda *_, **__: None)

import os
import re
import shutil
import socket
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from hpe import weights
from hpe.perception import runtime
from hpe.schemas.errors import EXTRA_OF_MODULE
from hpe.video import container
from tests.staging import cli_process, film, frames, write

ROOT = Path(__file__).parents[1]


def test_the_wheel_is_one_whole_package_that_runs_on_its_own(tmp_path, clip, monkeypatch):
    source = tmp_path / "source"
    for name in ("hpe", "jobs", "cluster", "schemas"):
        shutil.copytree(
            ROOT / name, source / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    wanted = {
        ("" if name == "hpe" else "hpe/") + path.relative_to(source).as_posix()
        for name in ("hpe", "jobs", "cluster", "schemas")
        for path in (source / name).rglob("*")
        if path.is_file() and "deploy" not in path.parts
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation", source],
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == wanted
        wheel.extractall(tmp_path / "site")
    checkouts_build = cli_process("--version").stdout
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    where = subprocess.run(
        [sys.executable, "-c", "import hpe.jobs; print(hpe.jobs.__file__)"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert where.stdout.startswith(str(tmp_path / "site"))
    assert cli_process("--version", cwd=tmp_path).stdout == checkouts_build
    assert cli_process("run", clip, "--out", tmp_path / "store", cwd=tmp_path).returncode == 0


def test_a_title_that_is_not_utf_8_does_not_keep_a_video_shut(tmp_path):
    """PyAV 18 and 19 must be asked for this in different ways."""
    path = film(tmp_path / "a.mkv", frames(0.1, lambda t: []), prepare=titled)
    path.write_bytes(path.read_bytes().replace(b"cafe", "café".encode("cp1252")))
    with path.open("rb") as file, container.opened(file) as (video, _):
        assert video.metadata["title"].startswith("caf")


def titled(output, _):
    output.metadata["title"] = "cafe"


@pytest.mark.parametrize("minor", [10, 15])
def test_make_says_in_a_line_that_a_python_is_not_supported(tmp_path, minor):
    hook = f"import sys; sys.version_info = (3, {minor}, 0)"
    (tmp_path / "sitecustomize.py").write_text(hook)
    done = subprocess.run(
        ["make", "--silent", "demo", f"PYTHON={sys.executable}", f"VENV={tmp_path}/venv"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode and not (tmp_path / "venv").exists()
    assert re.match(rf"hpe needs Python 3.11 to 3.14, and \S+ is 3.{minor}\.", done.stderr)


def test_the_changelog_and_the_image_have_the_packages_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    headings = re.findall(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text("utf-8"), re.MULTILINE)
    images = re.findall(
        r"image: (.*)", (ROOT / "cluster/deploy/kubernetes.yaml").read_text("utf-8")
    )
    assert headings[0] == version and set(images) == {f"hpe:{version}"}


def test_one_service_builds_the_image_and_a_killed_child_does_not_end_the_night():
    compose = yaml.safe_load((ROOT / "cluster/deploy/compose.yaml").read_text("utf-8"))
    assert ["build" in own for own in compose["services"].values()] == [True, False, False]
    assert "\nOOMPolicy=continue\n" in (ROOT / "cluster/deploy/hpe.service").read_text("utf-8")


def test_a_provider_that_fails_in_a_run_does_not_give_way_to_another(monkeypatch):
    session = runtime.open_network(weights.locate("eyes.onnx"))
    failure = runtime.imported().capi._pybind_state.EPFail

    def fail(*_):
        raise failure("the device is gone")

    monkeypatch.setattr(type(session._sess), "run", fail)
    monkeypatch.setattr(session, "set_providers", lambda *_: pytest.fail("it gave way"))
    with pytest.raises(failure):
        session.run(None, {own.name: np.zeros(1) for own in session.get_inputs()})


def test_each_optional_package_is_advised_from_an_extra_that_has_it():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]

    def modules(requirements):
        names = (re.match(r"[\w-]+", line)[0] for line in requirements)
        return {name.removeprefix("python-").replace("-", "_") for name in names}

    extras = {name: modules(own) for name, own in project["optional-dependencies"].items()}
    del extras["dev"]
    assert set().union(*extras.values()) - modules(project["dependencies"]) == {*EXTRA_OF_MODULE}
    assert all(module in extras[extra] for module, extra in EXTRA_OF_MODULE.items())


@pytest.fixture
def without_extras(tmp_path, monkeypatch):
    """Hide the optional packages from the processes that the test starts, workers too."""
    hook = f"""import sys
class Hidden:
    def find_spec(name, *_):
        if name in {sorted(EXTRA_OF_MODULE)}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)
sys.meta_path.insert(0, Hidden)"""
    (tmp_path / "sitecustomize.py").write_text(hook)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    hidden = subprocess.run([sys.executable, "-c", "import s3fs"], capture_output=True, text=True)
    assert "in find_spec" in hidden.stderr


@pytest.fixture
def own_port(monkeypatch):
    """Should a client load after all, it reaches only this port, which refuses it."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        environment = dict.fromkeys(["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], "dummy")
        environment |= {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}", "HF_HUB_OFFLINE": "1"}
        environment |= dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1")
        for name, value in (environment | {"AWS_EC2_METADATA_DISABLED": "true"}).items():
            monkeypatch.setenv(name, value)
        yield port


def test_a_default_night_needs_no_extra_and_a_deck_does(without_extras, clip, tmp_path):
    ads = write(tmp_path / "ads.csv", "ad_id,start,duration\nx,0,4")
    done = cli_process("run", clip, "--ads", ads, "--out", tmp_path / "store")
    assert done.returncode == 0 and "75%" in done.stdout, done.stderr
    done = cli_process("report", tmp_path / "store", "--out", tmp_path / "out/deck.pptx")
    assert done.returncode == 2 and "`slides` extra" in done.stderr
    assert not list(tmp_path.glob("out/*"))


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("train dirichlet-forest --out models --pointing04 .", "papers"),
        ("check --detector yunet", "yunet"),
        ("status s3://bucket/store", "s3"),
        ("status sftp://127.0.0.1:{port}/store", "sftp"),
    ],
)
def test_a_command_says_which_extra_it_lacks(without_extras, own_port, tmp_path, arguments, extra):
    done = cli_process(*arguments.format(port=own_port).split(), cwd=tmp_path)
    assert done.returncode == 2 and f"`{extra}` extra" in done.stderr, done.stderr
    assert "Traceback" not in done.stderr

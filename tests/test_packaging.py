import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.staging import cli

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
    checkouts_build = cli("--version").stdout
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    where = subprocess.run(
        [sys.executable, "-c", "import hpe.jobs; print(hpe.jobs.__file__)"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert where.stdout.startswith(str(tmp_path / "site"))
    assert cli("--version", cwd=tmp_path).stdout == checkouts_build
    assert cli("run", clip, "--out", tmp_path / "store", cwd=tmp_path).returncode == 0

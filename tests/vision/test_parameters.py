"""No threshold can change a result without changing a fingerprint."""

import ast
import re
import shutil
from dataclasses import fields, is_dataclass, replace
from pathlib import Path

import pytest

import hpe
from hpe import parameters
from hpe.jobs.stages.tasks import Recipe
from hpe.schemas.settings import Extraction
from hpe.sound import parameters as sound_parameters
from hpe.viewers import parameters as attention_parameters
from tests import scripted

PACKAGE = Path(hpe.__file__).parent


@pytest.mark.parametrize("module", [parameters, attention_parameters])
def test_every_parameter_enters_its_digest(module, monkeypatch):
    before = module.digest()
    instances = {name: value for name, value in vars(module).items() if is_dataclass(type(value))}
    classes = {v for v in vars(module).values() if isinstance(v, type) and is_dataclass(v)}
    assert classes <= set(map(type, instances.values()))
    for name, instance in instances.items():
        for field in fields(instance):
            with monkeypatch.context() as patch:
                patch.setattr(module, name, replace(instance, **{field.name: -7}))
                assert module.digest() != before, field.name


@pytest.mark.parametrize(
    ("module", "path", "name"),
    [
        (parameters, "perception/eyes.py", "BAND_WIDTH"),
        (parameters, "perception/people.py", "MAX_IOU"),
        (parameters, "video/sampling.py", "MAX_SMEAR_S"),
        (parameters, "papers/dirichlet.py", "GAMMA_PX"),
        (attention_parameters, "jobs/schedule/clock.py", "TOLERANCE_S"),
        (attention_parameters, "jobs/stages/aggregate_worker.py", "CONTINUOUS_S"),
        (sound_parameters, "sound/decoding.py", "LOOK_AHEAD_S"),
    ],
)
def test_so_does_a_constant_beside_the_code_that_uses_it(module, path, name, tmp_path, monkeypatch):
    before, skipped = module.digest(), shutil.ignore_patterns("__pycache__", "*.onnx", "demo")
    copy = shutil.copytree(PACKAGE, tmp_path / "same", ignore=skipped)
    monkeypatch.setattr(parameters, "PACKAGE", copy)
    assert module.digest() == before
    copy = copy.rename(tmp_path / "changed")
    source = (copy / path).read_text("utf-8")
    (copy / path).write_text(re.sub(f"(?m)^{name} = ", r"\g<0>1", source), "utf-8")
    monkeypatch.setattr(parameters, "PACKAGE", copy)
    assert module.digest() != before


def test_a_changed_parameter_has_the_work_done_again(tmp_path, monkeypatch, in_process):
    recipe = Recipe.of(Extraction(), {})
    store = scripted.make(tmp_path / "store", ("r", "aass"))
    assert [hpe.aggregate(store).sessions_aggregated for _ in range(2)] == [1, 0]
    monkeypatch.setattr(attention_parameters, "LIFE", attention_parameters.Life(min_turn_deg=13))
    assert hpe.aggregate(store).sessions_aggregated == 1
    monkeypatch.setattr(parameters, "KLT", parameters.Klt(max_points=21))
    assert Recipe.of(Extraction(), {}) != recipe


def test_the_gate_and_the_viewers_hold_no_fractional_threshold_of_their_own():
    found = [
        f"{path.name}:{node.lineno}"
        for pattern in ("viewers/*.py", "video/gate.py", "perception/following.py")
        for path in PACKAGE.glob(pattern)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, float)
        if path.name != "parameters.py" and 1e-6 < node.value != int(node.value)
    ]
    assert found == []

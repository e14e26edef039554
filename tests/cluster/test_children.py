"""Child processes, also behind a launcher, which is what `python.exe` is in a Windows venv."""

import sys

import psutil
import pytest

from hpe.cluster import isolation
from hpe.cluster.isolation import Call, Child, Limits
from tests.cluster.conftest import gone, until


@pytest.fixture
def child(tmp_path, monkeypatch):
    launcher = tmp_path / "python"
    launcher.write_text(f'#!/bin/sh\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(launcher))
    started = Child()
    yield started
    started.stop()


def test_a_child_lives_on_and_is_itself_measured_and_stopped(child):
    assert child.run(Call("time:sleep", (1,))) is None
    interpreter = psutil.Process(child.run(Call("os:getpid", ())))
    assert interpreter.ppid() != psutil.Process().pid
    limits = Limits(memory_mb=interpreter.memory_info().rss / 2e6)
    assert child.run(Call("time:sleep", (30,), limits)).kind == "memory"
    assert until(lambda: gone([interpreter]))


@pytest.mark.parametrize("limit", ["MAX_INHERITED_MB", "MAX_INHERITED_S"])
def test_only_a_large_or_old_child_is_replaced_and_only_between_stages(monkeypatch, limit):
    def pid_after(function, *arguments):
        isolation.isolated(limit, Call(function, arguments))
        return [child._pid for key, child in isolation._children.items() if key[0] == limit]

    first = pid_after("urllib.request:pathname2url", "a")
    assert pid_after("urllib.parse:quote", "a") == first
    monkeypatch.setattr(isolation, limit, 0)
    assert pid_after("urllib.parse:unquote", "a") == first
    assert pid_after("urllib.request:pathname2url", "a") != first
    isolation.stop_children(limit)

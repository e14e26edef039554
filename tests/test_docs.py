"""The manual's examples run, and its reference is complete."""

import doctest
import logging
import re
import shlex
import shutil
import tomllib
from pathlib import Path

import pandas as pd
from pytest import approx
from typer.testing import CliRunner

from hpe.jobs.cli import app
from hpe.jobs.inputs import run_inputs
from hpe.schemas import tables
from hpe.schemas.settings import SECTION_OF, Inputs, Settings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


def run(page, demo, folder, monkeypatch):
    shutil.copytree(demo, folder / "hpe-demo")
    monkeypatch.chdir(folder)
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    return names


def test_the_recipes_give_the_headline_figures(demo, tmp_path, monkeypatch):
    names = run("recipes.md", demo, tmp_path, monkeypatch)
    metrics = pd.read_parquet(demo / "store/ad_metrics").set_index("ad_id")
    for column in ("starter_attention", "attention_rate", "presence_rate", "retention"):
        assert names[column].to_dict() == approx(metrics[column].to_dict())
    assert names["from_spans"].to_dict() == approx(metrics.attentive_s.to_dict())
    assert names["interval"] == approx(
        tuple(metrics.loc["DEMO-CAR", ["attention_rate_low", "attention_rate_high"]])
    )


def test_the_api_example_runs(demo, tmp_path, monkeypatch):
    assert run("api.md", demo, tmp_path, monkeypatch)["done"].complete


def figures(line):
    """Return a line's words, and its numbers."""
    parts = re.split(r"(?<![\w.])(\d+(?:\.\d+)?)", re.sub(r"[\s─]+", " ", line).strip())
    return parts[::2], parts[1::2]


def agree(shown, printed):
    """A figure may differ a little on another processor: by 3 points, or by 3% of itself."""
    (words, numbers), (own_words, own_numbers) = figures(shown), figures(printed)
    return words == own_words and all(
        float(own)
        == approx(float(number), rel=0.03, abs=3 if after[:1] == "%" else 0.03 * ("." in number))
        for number, own, after in zip(numbers, own_numbers, words[1:], strict=True)
    )


def test_the_tutorials_commands_print_what_it_shows(demo, tmp_path, monkeypatch, in_process):
    monkeypatch.chdir(shutil.copytree(demo, tmp_path / "hpe-demo"))
    for name in ("handlers", "propagate", "level"):  # the command line sets these for good
        monkeypatch.setattr(logging.getLogger("hpe"), name, getattr(logging.getLogger("hpe"), name))
    for example, name in zip(blocks("tutorial.md", "csv"), ("recordings", "ads"), strict=True):
        assert Path(f"{name}.csv").read_text(encoding="utf-8").startswith(example)
    for block in blocks("tutorial.md", "console"):
        command, *shown = block.splitlines()
        done = CliRunner().invoke(app, shlex.split(command.removeprefix("$ hpe ")))
        assert done.exit_code == 0, command
        for line in shown:
            assert any(agree(line, own) for own in done.stdout.splitlines()), (line, done.stdout)
    (session,) = blocks("tutorial.md", "pycon")
    names = {}
    for example in doctest.DocTestParser().get_examples(session):
        if example.want:
            printed = repr(eval(example.source, names)).splitlines()
            pairs = zip(example.want.splitlines(), printed, strict=True)
            assert all(agree(*pair) for pair in pairs), printed
        else:
            exec(example.source, names)
    assert "Dog on a surfboard won the most" in Path("results/report.html").read_text(
        encoding="utf-8"
    )
    own = Path("motors.html").read_text(encoding="utf-8")
    assert "Car on a coast road" in own and "surfboard" not in own and Path("motors.xlsx").exists()


def test_the_example_inputs_are_read(tmp_path):
    counts = {"path": 0, "ad": 0, "tuning": 0}
    for example in blocks("inputs.md", "csv"):
        (tmp_path / "in.csv").write_text(example, encoding="utf-8")
        kind = "path" if example.startswith("path") else "tuning" if ",from," in example else "ad"
        run_inputs.read(
            *(tmp_path / "in.csv" if kind == name else None for name in counts), Inputs()
        )
        counts[kind] += 1
    assert all(counts.values())


def test_the_settings_page_has_every_setting_at_its_default():
    (block,) = blocks("settings.md", "toml")
    assert Settings.from_dict(tomllib.loads(block)) == Settings()
    assert set(SECTION_OF) <= set(re.findall(r"\w+", block))


def test_the_tables_page_has_every_column():
    sections = dict(
        re.findall(r"^### `(\w+)`\n(.*?)(?=^#|\Z)", text("tables.md"), re.DOTALL | re.MULTILINE)
    )
    for name, schema in tables.ALL.items():
        assert set(schema.names) <= set(re.findall(r"`(\w+)`", sections[name])), name


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in PAGES:
        for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text(encoding="utf-8")):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {link}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {link}"

import json

import cv2
import numpy as np
from pytest import approx
from typer.testing import CliRunner

from hpe.jobs.cli import app
from tests import staging
from tests.staging import Person, write


def evaluate(*arguments):
    return CliRunner().invoke(app, ["evaluate", "people", *map(str, arguments), "--json"])


def test_counts_are_scored_and_a_shaken_poster_is_nobody(tmp_path, clip, in_process):
    counts = "recording_id,second,people,watching\nclip,0,1,1\nclip,1,2,0\nclip,2,1,\nclip,3,0,0"
    (tmp_path / "rooms").mkdir()
    poster = staging.frames(0.1, lambda t: [Person()], noisy=False)[0]
    cv2.imwrite(str(tmp_path / "rooms/poster.png"), np.asarray(poster))
    given = "--clips", clip.parent, "--counts", write(tmp_path / "counts.csv", counts)
    tables = json.loads(evaluate(*given, "--rooms", tmp_path / "rooms").stdout)
    (scores,) = tables["by clip"]
    assert (scores["found_%"], scores["invented_%"]) == approx((75, 25))
    assert (scores["watchers_found_%"], scores["others_as_watchers_%"]) == approx((100, 100))
    rooms = {row["system"]: row["rooms_with_anyone"] for row in tables["people in empty rooms"]}
    assert rooms == {"the job": 0, "our detector alone": 1}


def test_counts_of_a_clip_that_is_not_there_are_refused(tmp_path, clip):
    counts = write(tmp_path / "counts.csv", "recording_id,second,people\nother,0,1")
    assert "counts other" in str(evaluate("--clips", clip.parent, "--counts", counts).exception)

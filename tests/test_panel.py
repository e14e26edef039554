"""The panel benchmark: its truth, and the job's accuracy on a small panel that needs no data."""

import cv2
import numpy as np
import pytest
from pytest import approx

from benchmarks.panel import filming, heads, scoring, script
from benchmarks.panel.script import Stage
from hpe.schemas.errors import InputError

SMALL = Stage(384, 256, 36, 24)


def homes(seed, stage=SMALL):
    return [script.home(np.random.default_rng([seed, n]), n, stage) for n in range(6)]


@pytest.mark.parametrize("stage", [Stage(), Stage(720, 486, 20, 20), SMALL])
def test_a_viewer_is_absent_exactly_while_their_head_is_out_of_the_picture(stage):
    for seed in range(20):
        for viewer in (viewer for home in homes(seed, stage) for viewer in home.viewers):
            out = np.repeat([act is script.Act.OUT for act in viewer.acts], script.FPS)
            assert (out == (viewer.xy[:, 0] < 0)).all()
            assert np.abs(np.diff(viewer.xy, axis=0)).max() < stage.face_px  # nobody jumps


def test_the_truth_has_every_act_and_agrees_with_the_ad_log():
    scripted = homes(0, Stage())
    truth, log = script.truth(scripted), script.ad_log(scripted)
    assert set(truth.act) == set(script.Act)
    on_air = truth.groupby(["recording_id", "ad_id"]).second.agg(["min", "nunique"])
    assert on_air.values.tolist() == log.set_index(on_air.index.names).sort_index().values.tolist()


def test_the_job_agrees_with_a_panel_of_drawn_heads(tmp_path):
    filming.stage_panel(tmp_path, 0, 3, SMALL, None, [])
    figures = scoring.figures([scoring.measure(tmp_path, None, 1)])
    assert figures["homes miscounted"] == 0 and figures["right %"] >= 90
    assert min(figures[f"{state} %"] for state in ("attentive", "away", "absent")) >= 75
    assert figures["unmeasured %"] == 100 and figures["worst"] <= 10


def test_heads_are_cut_from_their_wall_and_only_of_people_kept_from_training(shared, tmp_path):
    people = heads.photographed(shared / "data/pointing04", np.random.default_rng(0))
    assert len(people) == 5
    for head in people:
        alpha = head.at(0, 0)[..., 3]
        assert alpha[100:140, 100:140] == approx(1) and not alpha[:, :20].any()
    cv2.imwrite(str(tmp_path / "person01146+0+0.jpg"), np.zeros((8, 8), np.uint8))
    with pytest.raises(InputError, match="people 11 to 15"):
        heads.photographed(tmp_path, np.random.default_rng(0))

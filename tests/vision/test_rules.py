"""The two attention rules, on stored rows alone."""

import pyarrow as pa
import pytest
from pytest import approx

import hpe
from tests import scripted
from tests.scripted import face_rows

pytestmark = pytest.mark.usefixtures("in_process")


def attentive_s(folder, *recordings, **changes):
    store = hpe.aggregate(scripted.make(folder / "store", *recordings), **changes).store
    return store.viewer_seconds.groupby("viewer_id").attentive_s.sum().tolist()


def changed(rows, column, where, value):
    values = rows[column].to_numpy().copy()
    values[where] = value
    return rows.set_column(rows.column_names.index(column), rows.field(column), pa.array(values))


@pytest.mark.parametrize("level", [-15, 0, 25])
def test_the_screens_level_is_learnt(tmp_path, level):
    assert attentive_s(tmp_path, ("r", "aaaddddsssaaa" * 3, {"level": level})) == approx([18])


def test_a_child_on_the_floor_looks_up_further_than_the_others(tmp_path):
    assert attentive_s(
        tmp_path, ("r", "a" * 12, "a" * 12, face_rows("r", "a" * 9 + "ddd", 2, level=22))
    ) == approx([12, 12, 9])


def test_an_edge_seat(tmp_path):
    rows = changed(
        face_rows("r", "a" * 40, 0, x=600), "yaw_deg", slice(None), [-30] * 150 + [25] * 50
    )
    assert attentive_s(tmp_path, ("r", rows)) == approx([30])


def test_a_phone_user_is_not_calibrated_into_watching(tmp_path):
    assert attentive_s(tmp_path / "alone", ("r", "d" * 20)) == [0]
    slightly_down = face_rows("r", "a" * 40, 2, level=-18)
    assert attentive_s(tmp_path / "company", ("r", "a" * 40, "a" * 40, slightly_down)) == approx(
        [40, 40, 0]
    )


def test_reading_for_some_seconds_is_not_taken_for_a_high_camera(tmp_path):
    assert attentive_s(tmp_path, ("r", "a" * 10, {"level": -16})) == [0]


def test_a_low_head_that_looks_about_at_that_level_is_watching(tmp_path):
    low = face_rows("r", "a" * 36 + "ssss", 1, level=-22)
    assert attentive_s(tmp_path, ("r", "a" * 40, low)) == approx([40, 36])


def test_the_homes_other_sessions_show_where_the_screen_is(tmp_path):
    evenings = [
        (f"r{n}", "a" * 40, {"household_id": "h", "level": level})
        for n, level in enumerate((0, 0, -18))
    ]
    assert attentive_s(tmp_path, *evenings) == approx([40, 40, 0])


def test_a_new_seat_is_learnt_again(tmp_path):
    rows = changed(
        changed(face_rows("r", "a" * 20, 0), "x", slice(50, None), 420),
        "pitch_deg",
        slice(50, None),
        24,
    )
    assert attentive_s(tmp_path, ("r", rows)) == approx([20])


def test_the_cameras_offset_is_a_setting(tmp_path):
    rows = changed(face_rows("r", "a" * 12, 0, x=305), "yaw_deg", slice(None), -42)
    assert attentive_s(tmp_path, ("r", rows)) == [0]
    assert attentive_s(tmp_path, camera_right_m=1.8) == approx([12])


def test_one_noisy_sample_is_no_glance_and_a_one_second_look_is_whole(tmp_path):
    rows = changed(face_rows("r", "aaaaaasssasss", 0), "yaw_deg", [12, 35], [70, 0])
    store = hpe.aggregate(scripted.make(tmp_path / "store", ("r", rows))).store
    assert store.spans.query("state == 'attentive'")[["start_s", "end_s"]].values.tolist() == [
        [0, 6],
        [9, 10],
    ]


def test_where_attention_went(tmp_path):
    store = hpe.aggregate(
        scripted.make(tmp_path / "store", ("r", "aaaSSaassaadda", "a" * 14))
    ).store
    assert store.spans.query("state == 'away'")[["neighbour_s", "down_s"]].values.tolist() == [
        [2, 0],
        [0, 0],
        [0, 2],
    ]


def test_the_base_frame_rule_trusts_the_first_frame_and_forgives_no_shift(tmp_path):
    shifted = changed(face_rows("shifts", "a" * 12, 0), "motion_x", 20, 25)
    recordings = ("late", "sss" + "a" * 9), ("shifts", shifted)
    assert attentive_s(tmp_path, *recordings, rule="base-frame") == approx([3, 4])
    assert attentive_s(tmp_path, rule="calibrated") == approx([9, 12])

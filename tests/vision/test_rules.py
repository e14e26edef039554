"""The two attention rules, on stored rows alone."""

import logging

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

import hpe
from tests import scripted
from tests.scripted import face_rows
from tests.staging import write

pytestmark = pytest.mark.usefixtures("in_process")


def attentive_s(folder, *recordings, **changes):
    seconds = aggregated(folder, *recordings, **changes).viewer_seconds
    return seconds.groupby("viewer_id").attentive_s.sum().tolist()


def changed(rows, column, where, value):
    values = rows[column].to_numpy().copy()
    values[where] = value
    return rows.set_column(rows.column_names.index(column), rows.field(column), pa.array(values))


def aggregated(folder, *recordings, **changes):
    return hpe.aggregate(scripted.make(folder / "store", *recordings), **changes).store


@pytest.mark.parametrize("level", [-12, 0, 25])
def test_a_little_bias_is_learnt_and_more_upwards(tmp_path, level):
    assert attentive_s(tmp_path, ("r", "aaaddddsssaaa" * 3, {"level": level})) == approx([18])


def test_the_eyes_decide_however_the_head_is_held(tmp_path):
    store = aggregated(tmp_path, ("r", "wwweeeuuucccwwlllwwpppww"))
    away = store.spans.query("state == 'away'")[["start_s", "end_s", "closed_s", "down_s"]]
    assert away.values.tolist() == [[9, 12, 3, 0], [14, 17, 3, 0], [19, 22, 0, 3]]


def test_a_blink_is_no_look_away_even_without_smoothing(tmp_path):
    rows = changed(face_rows("r", "w" * 8, 0), "eyes_closed", [0, 10, 11, 25], 1)
    rows = changed(rows, "gaze_pitch_deg", [0, 10, 11, 25], -40)
    assert attentive_s(tmp_path, ("r", rows), min_look_s=0) == approx([8])


def test_unreadable_eyes_leave_it_to_the_head_and_the_share_is_reported(tmp_path):
    sunglasses = changed(face_rows("r", "c" * 6 + "w" * 2, 0), "eyes_readable", slice(30), 0.01)
    ads = write(tmp_path / "ads.csv", "recording_id,ad_id,start,duration\nr,A,0,8")
    metrics = aggregated(tmp_path, ("r", sunglasses), ads=ads).ad_metrics.iloc[0]
    assert (metrics.attention_rate, metrics.head_only_share, metrics.closed_share) == (1, 0.75, 0)


@pytest.mark.parametrize("letter", "pldc")
def test_no_length_of_time_makes_a_phone_or_a_nap_the_screen(tmp_path, letter):
    assert attentive_s(tmp_path, ("r", letter * 600)) == [0]


def test_a_high_camera_is_pointed_out_until_its_home_states_it(tmp_path, caplog):
    high = {"level": -26, "household_id": "flat 7"}
    logging.getLogger("hpe").addHandler(caplog.handler)
    store = aggregated(tmp_path / "unstated", ("r", "w" * 12, high), ("other", "w" * 12))
    assert store.viewer_seconds.groupby("session_id").attentive_s.sum().tolist() == [12, 0]
    assert "above the screen" in caplog.text and "flat 7" in caplog.text
    assert [
        home["problems"] for home in hpe.status(store.files.location)["homes"] if home["problems"]
    ] == ["camera may be above the screen"]
    caplog.clear()
    stated = ("r", "w" * 12, high | {"camera_above_m": 1.05})
    assert attentive_s(tmp_path / "stated", stated, ("other", "w" * 12)) == approx([12, 12])
    assert "the screen" not in caplog.text


def test_looks_from_two_seats_that_meet_show_where_the_screen_is(tmp_path):
    assert attentive_s(tmp_path, ("r", "w" * 16 + "pppp", "w" * 20, {"level": -22})) == approx(
        [16, 20]
    )


def test_one_viewer_under_a_high_camera_is_unmeasured_and_not_away(tmp_path):
    store = aggregated(tmp_path, ("r", "w" * 40, {"level": -22}))
    assert store.spans[["state", "reason"]].values.tolist() == [["unmeasured", "unplaced"]]


def test_two_who_hold_phones_all_evening_make_no_screen(tmp_path):
    assert attentive_s(tmp_path, ("r", "p" * 60, "p" * 60)) == [0, 0]


def test_a_child_on_the_floor_looks_up_further_than_the_others(tmp_path):
    assert attentive_s(
        tmp_path, ("r", "a" * 12, "a" * 12, face_rows("r", "a" * 9 + "ddd", 2, level=22))
    ) == approx([12, 12, 9])


def test_an_edge_seat(tmp_path):
    rows = changed(
        face_rows("r", "a" * 40, 0, x=600), "yaw_deg", slice(None), [-30] * 150 + [25] * 50
    )
    assert attentive_s(tmp_path, ("r", rows)) == approx([30])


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


def test_a_face_on_the_crown_of_a_head_is_no_second_viewer(tmp_path):
    crown = face_rows("r", "." * 10 + "d" * 20, 1, x=200)
    rise_px = np.interp(range(len(crown)), (0, 25, 26), (0.62, 0.5, 0)) * crown["h"].to_numpy()
    crown = changed(crown, "y", slice(None), crown["y"].to_numpy() - rise_px)
    assert aggregated(tmp_path, ("r", "d" * 15, crown)).sessions.viewers.item() == 1

"""The job with creatives, on real files. Most runs use the pool that stays in this process."""

import io
import logging
import shutil

import av
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import hpe
from hpe.jobs.demo.panel import RATE, add_stream, encode, write_sound
from hpe.jobs.stages import extract_worker, listen_worker
from hpe.jobs.store.state import StoreState
from hpe.schemas.errors import InputError
from tests import scripted, staging
from tests.jobs.stopping import stopped_at_each_change
from tests.sound.tunes import cut, encoded, room, silence, tune

A, B, C, SHOW = tune("a", 10), tune("b", 12), tune("c", 8), tune("show", 70)
EVENING = room(cut(SHOW, 0, 10), A, B, C, cut(SHOW, 10, 30))
TRUE_LOG = [("A", 10, 10), ("B", 20, 12), ("C", 32, 8)]
BEGAN = pd.Timestamp("2026-03-14T20:00:00Z")


def record(path, sound, seconds=None):
    """Write a small, empty room with this sound, or with none."""
    path.parent.mkdir(exist_ok=True)
    wall = (
        np.random.default_rng(0).integers(0, 255, (12, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    )
    with av.open(str(path), "w") as output:
        picture = output.add_stream("mpeg4", rate=1, width=64, height=48)
        stream = sound is not None and add_stream(output, "pcm_mulaw", 8000)
        for _ in range(seconds or len(sound) // RATE):
            output.mux(picture.encode(av.VideoFrame.from_ndarray(wall, "bgr24")))
        output.mux(picture.encode())
        if stream:
            encode(output, stream, sound)
    return path


class Panel:
    def __init__(self, folder):
        self.folder, self.out = folder, folder / "store"
        self.videos, self.creatives = folder / "videos", folder / "creatives"
        self.creatives.mkdir()
        self.add(A=A, B=B)

    def add(self, **ads):
        for ad_id, sound in ads.items():
            write_sound(self.creatives / f"{ad_id}.wav", sound, "pcm_s16le")

    def table(self, name, header, *rows):
        lines = [header, *(",".join(map(str, row)) for row in rows)]
        (self.folder / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return self.folder / name

    def log(self, rows=TRUE_LOG, late_s=0, recording="h"):
        shifted = ((recording, ad, start + late_s, length) for ad, start, length in rows)
        return self.table("ads.csv", "recording_id,ad_id,start,duration", *shifted)

    def run(self, recordings=None, **options):
        options = {"creatives": self.creatives} | options
        return hpe.run(recordings or self.videos, self.out, **options)

    def airings(self, *columns):
        rows = hpe.Store(self.out).airings.sort_values(["session_id", "start_s", "ad_id"])
        rows = rows.assign(start_s=rows.start_s.round(), heard_s=rows.heard_s.round())
        rows = rows[["ad_id", "start_s", *columns]].astype(object)
        return list(rows.where(rows.notna(), None).itertuples(index=False, name=None))


@pytest.fixture
def panel(tmp_path, in_process, monkeypatch):
    monkeypatch.setattr("hpe.jobs.commands.listen.Pool", scripted.InProcess)
    monkeypatch.setattr("hpe.jobs.commands.nightly._Job.write_report", lambda job: None)
    monkeypatch.setattr(logging.getLogger("hpe"), "propagate", True)
    return Panel(tmp_path)


def test_without_a_log_what_is_heard_is_the_schedule(panel):
    record(panel.videos / "h.mov", room(cut(SHOW, 0, 10), A, cut(B, 0, 7), cut(SHOW, 10, 30)))
    panel.table("creatives/names.csv", "Ad ID,Title,Advertiser", ("A", "Dog", "Snacks"))
    assert panel.run().listened == 1
    assert panel.airings("source", "name", "brand", "cut_short", "heard_s", "slot") == [
        ("A", 10, "sound", "Dog", "Snacks", False, 10, "unknown"),
        ("B", 20, "sound", None, None, True, 7, "unknown"),
    ]
    assert hpe.Store(panel.out).airings.recorded_s.tolist() == approx([10, 7], abs=0.5)
    panel.table("creatives/names.csv", "ad_id,name,Brand seconds", ("A", "Cat", "0-2; 1-3.5"))
    others = {
        path: path.stat().st_mtime_ns for path in panel.out.glob("_state/tallies/*-seconds.*")
    }
    done = panel.run()
    assert (done.listened, done.sessions_aggregated) == (0, 0)
    assert others == {path: path.stat().st_mtime_ns for path in others} != {}
    assert panel.airings("name", "brand")[0][:3] == ("A", 10, "Cat")
    labels = done.store.ad_metrics.set_index("ad_id").loc["A"]
    assert labels["name"] == "Cat" and pd.isna(labels.brand)


@pytest.mark.parametrize("late_s", [6, 600])
def test_a_wrong_clock_is_corrected_for_ads_without_a_creative_too(panel, caplog, late_s):
    record(panel.videos / "h.mov", EVENING)
    panel.run(ads=panel.log(late_s=late_s))
    assert panel.airings("source") == [("A", 10, "both"), ("B", 20, "both"), ("C", 32, "log")]
    assert hpe.Store(panel.out).sessions.clock_correction_s.tolist() == [late_s]
    assert f"h by +{late_s}.0 s" in caplog.text
    hpe.report(panel.out)
    assert f"{late_s}.0 s behind the log" in (panel.out / "report.html").read_text(encoding="utf-8")


def test_a_camera_ten_minutes_slow_gets_the_right_rows_of_a_channels_log_and_a_tuning_log(panel):
    record(panel.videos / "h.mov", EVENING)
    manifest = panel.table("m.csv", "path,household_id,start_time", ("videos/h.mov", 7, at(-600)))
    spots = [("ITV", ad, at(start), length) for ad, start, length in TRUE_LOG]
    ads = panel.table("ads.csv", "channel,ad_id,start,duration", *spots, ("C4", "X", at(-590), 30))
    stays = (7, "C4", at(-900), at(-60)), (7, "ITV", at(-60), at(36)), (7, "C4", at(36), at(900))
    panel.run(
        manifest, ads=ads, tuning=panel.table("t.csv", "household_id,channel,from,to", *stays)
    )
    assert panel.airings("recorded_s", "session_id") == [
        ("A", 10, 10, "videos/h"),
        ("B", 20, 12, "videos/h"),
        ("C", 32, 4, "videos/h"),
        ("X", None, 0, None),
    ]


def at(seconds):
    return (BEGAN + pd.Timedelta(seconds=seconds)).isoformat()


@pytest.mark.parametrize("is_logged", [True, False])
def test_a_zap_is_a_tune_away_and_a_muted_ad_is_not(panel, is_logged):
    long = tune("long", 20)
    panel.add(L=long)
    endings = {"zap": (7, SHOW[-20 * RATE :]), "early": (3, SHOW[-24 * RATE :])}
    endings["muted"] = 10, np.append(silence(10), cut(SHOW, 10, 17))
    for name, (left_s, then) in endings.items():
        record(panel.videos / f"{name}.mov", room(cut(SHOW, 0, 10), A, cut(long, 0, left_s), then))
    rows = [(name, *row) for name in endings for row in (("A", 10, 10), ("L", 20, 20))]
    panel.run(
        ads=(is_logged and panel.table("ads.csv", "recording_id,ad_id,start,duration", *rows))
        or None
    )
    airings = hpe.Store(panel.out).airings.query("ad_id == 'L'").set_index("session_id")
    assert airings.recorded_s.to_dict() == approx({"zap": 7, "early": 3, "muted": 20}, abs=0.7)
    assert airings.cut_short.to_dict() == {"zap": True, "early": True, "muted": False}


def test_the_rest_of_a_break_that_was_left_does_not_count(panel):
    panel.add(C=C)
    record(panel.videos / "h.mov", room(cut(SHOW, 0, 10), A, cut(B, 0, 5), cut(SHOW, 10, 45)))
    panel.run(ads=panel.log())
    assert panel.airings("reason")[2] == ("C", 32, "tuned away")


def test_one_ad_from_a_radio_moves_no_clock_and_counts_no_airing(panel):
    record(panel.videos / "h.mov", room(cut(SHOW, 0, 5), A, cut(SHOW, 5, 40), silence(35)))
    panel.run(ads=panel.log(late_s=40))
    assert panel.airings("source") == [("A", 50, "log"), ("B", 60, "log"), ("C", 72, "log")]


def test_a_correction_is_undone_by_giving_no_creatives(panel):
    record(panel.videos / "h.mov", EVENING)
    panel.run(ads=panel.log(late_s=6))
    hpe.aggregate(panel.out, creatives="")
    assert panel.airings("source") == [("A", 16, "log"), ("B", 26, "log"), ("C", 38, "log")]
    hpe.aggregate(panel.out, creatives=panel.creatives)
    assert panel.airings()[0] == ("A", 10)


def test_each_channel_has_its_own_lag(panel):
    panel.add(C=C, D=tune("d", 6))
    sound = room(cut(SHOW, 0, 45), A, B, cut(SHOW, 45, 58), C, tune("d", 6), cut(SHOW, 58, 64))
    record(panel.videos / "h.mov", sound)
    manifest = panel.table("m.csv", "path,household_id,start_time", ("videos/h.mov", 7, at(0)))
    spots = [("ITV", "A", at(5), 10), ("ITV", "B", at(15), 12)]
    spots += [("C4", "C", at(80), 8), ("C4", "D", at(88), 6)]
    stays = (7, "ITV", at(0), at(70)), (7, "C4", at(70), at(100))
    tuning = panel.table("t.csv", "household_id,channel,from,to", *stays)
    panel.run(
        manifest, ads=panel.table("ads.csv", "channel,ad_id,start,duration", *spots), tuning=tuning
    )
    assert panel.airings("source") == [
        (ad, t_s, "both") for ad, t_s in zip("ABCD", (45, 55, 80, 88), strict=True)
    ]


def test_a_break_that_is_fast_forwarded_is_skipped(panel):
    panel.add(C=C, D=tune("d", 6))
    record(panel.videos / "h.mov", room(cut(SHOW, 0, 5), A, B, cut(SHOW, 5, 48), C, tune("d", 6)))
    skipped = [("X", 45, 30), ("Y", 75, 30)]
    panel.run(ads=panel.log([("A", 5, 10), ("B", 15, 12), *skipped, ("C", 130, 8), ("D", 138, 6)]))
    reasons = hpe.Store(panel.out).airings.set_index("ad_id").reason
    assert sorted(reasons[reasons == "fast-forwarded"].index) == ["X", "Y"]
    assert panel.airings("source")[-2:] == [("C", 70, "both"), ("D", 78, "both")]


def test_what_was_heard_outlasts_a_new_edit_and_a_completed_upload(panel):
    whole = encoded(EVENING, "mpegts", "mp2", picture_from_s=0).getvalue()
    panel.videos.mkdir()
    (panel.videos / "h.ts").write_bytes(whole[: len(whole) * 3 // 4])
    panel.run(ads=panel.log(late_s=20))
    right = [("A", 10, "both"), ("B", 20, "both"), ("C", 32, "log")]
    panel.add(A=tune("another edit", 10))
    assert panel.run().listened == 1 and panel.airings("source") == right
    (panel.creatives / "B.wav").unlink()
    (panel.videos / "h.ts").write_bytes(whole)
    assert panel.run().extracted == 1 and panel.airings("source") == right


def test_a_master_moves_no_clock_and_the_run_says_what_it_trimmed(panel, caplog):
    record(panel.videos / "h.mov", EVENING)
    tone = 0.1 * np.sin(2 * np.pi * 1000 * np.arange(7 * RATE) / RATE)
    panel.add(A=np.concatenate([tone, silence(3), A, silence(5)]), B=np.append(C, B))
    panel.table("creatives/creatives.csv", "ad_id,start,length", ("B", "0:08", "12s"))
    with caplog.at_level(logging.INFO, "hpe"):
        panel.run(ads=panel.log())
    assert panel.airings("source") == [("A", 10, "both"), ("B", 20, "both"), ("C", 32, "log")]
    assert "A (10 s before an ad of 10 s, and 5 s after)" in caplog.text


def test_only_good_sound_says_that_a_logged_ad_was_not_heard(panel, caplog):
    panel.add(C=C, D=tune("d", 12))
    for name, ad in (("other", tune("d", 12)), ("moved", B)):
        record(
            panel.videos / f"{name}.mov",
            room(cut(SHOW, 0, 10), A, cut(SHOW, 10, 22), ad, SHOW[:RATE]),
        )
    record(panel.videos / "muted.mov", room(cut(SHOW, 0, 10), A, silence(30)))
    record(panel.videos / "none.mov", None, seconds=50)
    rows = [(name, *row) for name in ("other", "moved", "muted", "none") for row in TRUE_LOG]
    assert panel.run(
        ads=panel.table("ads.csv", "recording_id,ad_id,start,duration", *rows)
    ).complete
    found = hpe.Store(panel.out).airings.fillna({"heard_s": -1}).groupby("session_id")
    states = {
        name: [
            (r.ad_id, round(r.heard_s), r.reason == "another ad heard") for r in own.itertuples()
        ]
        for name, own in found
    }
    assert states["none"] == [("A", -1, False), ("B", -1, False), ("C", -1, False)]
    assert states["muted"] == [("A", 10, False), ("B", -1, False), ("C", -1, False)]
    assert sorted(states["other"]) == [
        ("A", 10, False),
        ("B", 0, False),
        ("C", 0, True),
        ("D", 12, False),
    ]
    assert sorted(states["moved"]) == [("A", 10, False), ("B", 12, False), ("C", 0, True)]
    assert "B in other at 20 s" in caplog.text
    assert sorted(hpe.analyse(panel.out).unheard_ads.ad_id) == ["B", "C"]


def test_an_evening_with_the_tv_off_is_no_exposure(panel):
    record(panel.videos / "off.mov", room(silence(50)))
    record(panel.videos / "on.mov", room(cut(SHOW, 0, 50)))
    panel.run(ads=panel.table("ads.csv", "ad_id,start,duration", *TRUE_LOG))
    assert [row[2] for row in panel.airings("reason")] == ["TV off"] * 3 + [None] * 3
    assert "TV off or not heard" in hpe.status(panel.out)["homes"][0]["problems"]


def test_twins_are_not_guessed_at_unless_the_log_says_which(panel, caplog):
    panel.add(B2=np.concatenate([cut(B, 0, 8), cut(C, 0, 4)]), A2=A)
    record(panel.videos / "h.mov", room(cut(SHOW, 0, 10), cut(B, 0, 7), cut(SHOW, 10, 30)))
    panel.run()
    assert panel.airings("reason", "twins", "recorded_s") == [
        ("B", 10, "ambiguous", "B2", 0),
        ("B2", 10, "ambiguous", "B", 0),
    ]
    assert "A and A2" in caplog.text and "B or B2 in h at 10 s" in caplog.text
    assert hpe.listen(panel.videos, creatives=panel.creatives).heard.empty
    hpe.aggregate(panel.out, ads=panel.log([("B2", 13, 12)]))
    assert panel.airings("source", "cut_short") == [("B2", 10, "both", True)]


def test_an_ad_in_two_files_is_found_once(panel):
    record(panel.videos / "p1.mov", cut(EVENING, 0, 26))
    record(panel.videos / "p2.mov", cut(EVENING, 26))
    parts = panel.table("m.csv", "path,session_id", ("videos/p1.mov", "s"), ("videos/p2.mov", "s"))
    panel.run(parts)
    assert panel.airings("heard_s", "cut_short") == [("A", 10, 10, False), ("B", 20, 12, False)]
    assert hpe.listen(parts, creatives=panel.creatives).heard.ad_id.tolist() == ["A", "B"]


def test_a_later_creative_decodes_no_picture_and_a_removed_one_loses_nothing(panel, monkeypatch):
    record(panel.videos / "h.mov", EVENING)
    with monkeypatch.context() as patch:
        patch.setattr("hpe.sound.decoding.opened", None)
        assert panel.run(creatives=None).complete
    monkeypatch.setattr(extract_worker, "extract", None)
    assert panel.run().listened == 1 and panel.run(creatives=None).listened == 0
    panel.add(C=C)
    (panel.creatives / "A.wav").unlink()
    assert hpe.aggregate(panel.out).listened == 0
    assert hpe.aggregate(panel.out, creatives=panel.creatives).listened == 1
    assert panel.airings() == [("A", 10), ("B", 20), ("C", 32)]
    shutil.rmtree(panel.videos)
    panel.add(D=tune("d", 5))
    assert (
        hpe.aggregate(panel.out, creatives=panel.creatives).complete and len(panel.airings()) == 3
    )


def test_a_file_that_is_replaced_by_a_broken_one_keeps_its_airings(panel):
    path = record(panel.videos / "h.mov", EVENING)
    panel.run()
    path.write_bytes(path.read_bytes()[:50_000])
    assert panel.run().failed and panel.airings() == [("A", 10), ("B", 20)]


def test_ads_only_works_from_the_sound_alone(panel):
    record(panel.videos / "h.mov", room(cut(SHOW, 0, 30), A, cut(SHOW, 30, 60)))
    record(panel.videos / "none.mov", None, seconds=9)
    panel.run(ads_only=True)
    store = hpe.Store(panel.out)
    assert store.sessions.skipped_s.tolist() == approx([49, 0], abs=2)
    assert store.airings.measured_s.tolist() == approx([10], abs=0.1)
    again = panel.run(ads_only=True)
    assert (again.listened, again.extracted, again.sessions_aggregated) == (0, 0, 0)


def test_bad_creatives_are_all_refused_before_anything_is_written(panel, clip):
    record(panel.videos / "h.mov", EVENING)
    panel.add(quiet=silence(5))
    shutil.copy(clip, panel.creatives / "mute.mp4")
    (panel.creatives / "junk.mp3").write_bytes(b"junk")
    for command in panel.run, lambda: hpe.check(panel.videos, creatives=panel.creatives):
        with pytest.raises(
            InputError, match=r"(?s)junk.mp3.*mute.mp4.*no sound.*quiet.wav.*silent"
        ):
            command()
    (panel.creatives / "A.mp3").touch()
    with pytest.raises(InputError, match="each the ad 'A'"):
        panel.run()
    assert not panel.out.exists()


def test_a_stop_at_any_point_loses_nothing_that_was_heard(panel, monkeypatch):
    record(panel.videos / "h.mov", cut(EVENING, 8, 21))
    hpe.extract(panel.videos, panel.out)
    calls, listen = [], listen_worker.listen
    monkeypatch.setattr(listen_worker, "listen", lambda task: calls.append(task) or listen(task))

    def act(store):
        hpe.extract(panel.videos, store, creatives=panel.creatives)

    for store in stopped_at_each_change(monkeypatch, panel.out, panel.folder, act):
        had_a_receipt = any(store.glob("_state/heard/*"))
        calls.clear()
        act(store)
        assert not (had_a_receipt and calls)
        state = StoreState(hpe.Store(store).files)
        assert [own.guesses[0].ad_id for own in state.catalogue.get("h").hearing.heard] == ["A"]


def test_the_store_holds_no_sound_of_a_room_and_forgets_what_a_home_heard(panel):
    record(panel.videos / "alpha.mov", EVENING)
    panel.run()
    state = StoreState(hpe.Store(panel.out).files)
    assert sum(map(len, state.catalogue.get("alpha").hearings.values())) < 500
    kept = {path.name for path in panel.out.glob("_state/prints/*")}
    assert kept == {f"{own.key}.npz" for own in state.creatives.register.printed.values()}
    hpe.forget(panel.out, "alpha")
    for path in (path for path in panel.out.rglob("*") if path.is_file()):
        content = pd.read_parquet(path).to_csv() if path.suffix == ".parquet" else path.read_bytes()
        assert "alpha" not in f"{path}{content}"


def test_hpe_listen_prints_a_log_that_a_run_accepts(panel):
    record(panel.videos / "h.mov", cut(EVENING, 13))
    (panel.videos / "broken.mp4").write_bytes(b"broken")
    (panel.creatives / "B.wav").rename(panel.creatives / "=B.wav")
    done = staging.cli("listen", panel.videos, "--creatives", panel.creatives, "--workers", 1)
    assert done.returncode == 3 and "Failed: broken" in done.stderr
    assert pd.read_csv(io.StringIO(done.stdout)).round().to_dict("list") == {
        "recording_id": ["h", "h"],
        "ad_id": ["A", "'=B"],
        "start": [-3, 7],
        "duration": [10, 12],
        "heard_s": [7, 12],
    }
    (panel.folder / "heard.csv").write_text(done.stdout, encoding="utf-8")
    panel.run(creatives=None, ads=panel.folder / "heard.csv")
    assert panel.airings("source") == [("A", -3, "log"), ("=B", 7, "log")]


def test_the_demo_shows_its_wrong_clocks_corrected(demo):
    store = hpe.Store(demo / "store")
    found = store.sessions.set_index("session_id").clock_correction_s
    assert found[found != 0].to_dict() == {"home3": -6, "home6": 600}
    assert set(store.airings.source) == {"both"}

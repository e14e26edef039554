"""Each ordinary form of a log or manifest reads as the clean one; each ambiguous one is refused."""

import csv
import io
import re
from datetime import UTC, date, datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from hpe.jobs.inputs import cells
from hpe.jobs.inputs import run_inputs as inputs
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Inputs
from tests.staging import write

CLEAN = "ad_id,start,duration,name\n007,10.5,30,Café\nNA,90,15,b\n1E5,120,6,c\n"
ROWS = [["007", 10.5, 30, "Café"], ["NA", 90, 15, "b"], ["1E5", 120, 6, "c"]]


@pytest.fixture
def log(tmp_path):
    def read(content, name="ads.csv", **settings):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return inputs.read(None, tmp_path / name, None, Inputs(**settings)).ads

    return read


def workbook(rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


def renamed(header):
    return header + CLEAN[CLEAN.index("\n") :]


FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("10.5", "10,5"),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "title": "As-run log, March\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "spaces": CLEAN.replace(",", " , "),
    "total": CLEAN + "Total,,51,\n",
    "case": renamed("Ad ID,START,Duration (s),Name"),
    "Ad-ID": renamed("Ad-ID,spot_start_datetime,length,title"),
    "ISCI": renamed("ISCI,Offset,Spot Length,name"),
    "ends": "ad_id,start,end,name\n007,10.5,40.5,Café\nNA,90,105,b\n1E5,120,126,c",
    "clock": "ad_id,start,duration,name\n007,0:00:10.500,:30,Café\nNA,1:30,15s,b\n1E5,2:00,0:06,c",
    "xlsx": workbook([["March"], [], ["ad_id", "start", "duration", "name"], *ROWS]),
    "Parquet": pd.DataFrame(ROWS, columns=["ad_id", "start", "duration", "name"]).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_form_reads_as_the_clean_log_whatever_its_extension(log, form):
    rows = log(FORMS[form], "ads.txt").rows
    assert rows[["ad_id", "start_s", "duration_s", "name"]].values.tolist() == ROWS
    pd.testing.assert_frame_equal(rows, log(CLEAN, "ads.txt").rows)


def test_settings_map_other_headings(log):
    rows = log(
        renamed("Kopie,Beginn,Dauer,name"),
        ad_columns={"ad_id": "Kopie", "start": "Beginn", "duration": "Dauer"},
    ).rows
    pd.testing.assert_frame_equal(rows, log(CLEAN).rows)


@pytest.mark.parametrize(
    ("text", "fps", "seconds"),
    [
        ("00:01:00:12", 25, 60.48),
        ("01:00:00;00", 29.97, 3599.996),
        ("00:01:00;02", 29.97, 60.06),
        ("01:00:00:00", 29.97, 3603.6),
    ],
)
def test_timecode(log, text, fps, seconds):
    assert log(
        f"ad_id,start,duration\nx,{text},30", timecode_fps=fps
    ).rows.start_s.item() == approx(seconds)


LONDON = {"timezone": "Europe/London"}


@pytest.mark.parametrize(
    ("content", "settings"),
    [
        ("start\n2026-07-14T00:10:00Z", {}),
        ("start\n2026-07-14 01:10:00+01:00", {}),
        ("start\n2026-07-14 01:10:00 Europe/London", {}),
        ("start,timezone\n2026-07-13 20:10,America/New_York", {}),
        ("date,start\n14/07/2026,01:10:00", LONDON),
        ("date,start\n7/14/2026,1:10 AM", LONDON),
        ("date,start\n2026-07-13,25:10", LONDON),
        ("start\n14 Jul 2026 01:10", LONDON),
        ("start\n46217.0486111111", LONDON),
        ([["start"], [datetime(2026, 7, 14, 1, 10)]], LONDON),
        ([["date", "start"], [date(2026, 7, 14), time(1, 10)]], LONDON),
        ([["date", "start"], [date(2026, 7, 13), timedelta(hours=25, minutes=10)]], LONDON),
    ],
)
def test_wall_clock(log, content, settings):
    if isinstance(content, str):
        content = "ad_id,duration," + content.replace("\n", "\nx,30,")
    else:
        content = workbook([["ad_id", "duration", *content[0]], ["x", 30, *content[1]]])
    rows = log(content, **settings).rows
    assert (
        rows.wall_clock.item()
        and rows.start_s.item() == datetime(2026, 7, 14, 0, 10, tzinfo=UTC).timestamp()
    )


def test_an_ad_across_the_change_of_the_clocks_keeps_its_length(log):
    rows = log("ad_id,start,end\nx,2026-03-29 00:59:45,2026-03-29 02:00:15", **LONDON).rows
    assert rows.duration_s.item() == 30


@pytest.mark.parametrize(
    ("start", "settings", "cause"),
    [
        ("2026-07-14 01:10", {}, "no time zone"),
        ("2026-07-14 01:10 EST", {}, "has the zone 'EST'"),
        ("03/04/2026 20:00", LONDON, "day or the month first"),
        ("2026-10-25 01:30", LONDON, "happens twice"),
        ("2026-03-29 01:30", LONDON, "does not exist"),
        ("00:01:00:12", {}, "frame rate"),
        ("00:01:00;00", {"timecode_fps": 29.97}, "leaves out"),
        ("soon", {}, "not a time"),
    ],
)
def test_ambiguity_names_file_row_column_and_cause(log, start, settings, cause):
    with pytest.raises(InputError, match=rf"ads\.csv, row 3, column 'Start': .*{cause}"):
        log(f"My log\nad_id,Start,duration\nx,{start},30", **settings)


def test_skipped_rows_are_counted(log):
    content = """ad_id,start,duration,aired,type
        x,0,30,Y,ad
        x,0,30,Y,ad
        y,20,5,Y,ad
        z,50,5,N,ad
        ,60,900,,programme"""
    assert log(content).counts == {
        "airings": 2,
        "duplicate": 1,
        "not aired": 1,
        "programme": 1,
        "overlapping": 1,
    }


def test_all_problems_of_all_files_come_at_once(tmp_path):
    manifest = write(tmp_path / "m.csv", "path,weight\na.mp4,heavy\nb.mp4,-1")
    ads = write(tmp_path / "a.csv", "ad_id,start,duration\n,0,5\nx,0,0")
    with pytest.raises(InputError) as caught:
        inputs.read(manifest, ads, tmp_path / "gone.csv", Inputs())
    assert len(str(caught.value).splitlines()) == 5


def test_a_log_past_the_limit_is_refused(log, monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="more than 100 rows"):
        log("ad_id,start,duration\n" + "x,0,5\n" * 200)


@given(
    st.from_regex(r"[A-Za-z0-9=+@é\"',;|/ .-]{0,10}[0-9]", fullmatch=True)
    .map(str.strip)
    .filter(lambda text: not re.match("'[=+@-]", text)),  # that apostrophe guards a formula
    st.sampled_from(",;\t"),
)
def test_any_id_stays_the_text_it_was(log, ad_id, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["ad_id", "start", "duration"], [ad_id, 0, 5]])
    assert log(text.getvalue()).rows.ad_id.item() == ad_id


def listed(where, **settings):
    return {
        item.described.recording_id: item
        for item in inputs.read(where, None, None, Inputs(**settings)).listing.recordings
    }


def test_a_folder_gives_its_videos_and_passes_over_the_rest(tmp_path):
    for name in (
        "a.MP4",
        "día 1/b=c.mkv",
        "a.srt",
        "._a.MP4",
        ".cache/c.mp4",
        "Thumbs.db",
        "list.m3u8",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list(listed(tmp_path)) == ["a", "día 1/b=c"]
    assert list(listed(tmp_path / "*/*.mkv")) == ["día 1/b=c"]
    (tmp_path / "a.mov").touch()
    with pytest.raises(InputError, match="would both be the recording 'a'"):
        listed(tmp_path)


def test_start_time_from_the_path(tmp_path):
    (tmp_path / "cam_20260714_011000.mp4").touch()
    (item,) = listed(tmp_path, start_time_pattern="%Y%m%d_%H%M%S", **LONDON).values()
    assert item.described.start_time == datetime(2026, 7, 14, 0, 10, tzinfo=UTC)
    with pytest.raises(InputError, match="no time zone"):
        listed(tmp_path, start_time_pattern="%Y%m%d_%H%M%S")


def test_manifest_from_windows(tmp_path):
    text = "File;Household;Weight;Clock offset;Region\r\nnight 1\\a.mp4;007;1,5;-2,5;Île\r\n"
    text += "Total;;1,5;;\r\n"
    (tmp_path / "m.csv").write_bytes(text.encode("cp1252"))
    (item,) = listed(tmp_path / "m.csv").values()
    found = item.described
    assert item.location == str(tmp_path / "night 1/a.mp4")
    assert (found.household_id, found.weight, found.clock_offset_s, found.segments) == (
        "007",
        1.5,
        -2.5,
        {"Region": "Île"},
    )


def test_a_homes_camera_position_is_read_in_any_common_form(tmp_path):
    rows = ["a.mp4,h1,1.2,", "b.mp4,h1,,", 'c.mp4,h2,"0,5 m",-40 cm', "d.mp4,h3,,"]
    heading = "path,household_id,Camera above (m),camera_right_m"
    manifest = write(tmp_path / "m.csv", "\n".join([heading, *rows]))
    listed = inputs.read(manifest, None, None, Inputs()).listing.recordings
    found = [(one.described.camera_above_m, one.described.camera_right_m) for one in listed]
    assert found == [(1.2, None), (1.2, None), (0.5, -0.4), (None, None)]
    with pytest.raises(InputError, match="in metres"):
        inputs.read(write(manifest, f"{heading}\na.mp4,h1,120,"), None, None, Inputs())


PLAYOUT = [
    ("SHOW1", "19:40:02:00", "00:20:00:00", "Aired Without Discrepancy"),
    ("AD1", "20:00:02:00", "00:00:10:00", "Aired Without Discrepancy"),
    ("AD2", "20:00:12:00", "00:00:30:00", "Did Not Air"),
    ("AD3", "20:00:12:00", "00:00:06:00", "Aired With Duration Discrepancy"),
    ("SHOW2", "20:00:18:00", "00:14:00:00", "Joined in Progress"),
]


def bxf(events):
    rows = "".join(
        f"<AsRun><BasicAsRun><Content><ContentId><HouseNumber>{ad}</HouseNumber></ContentId>"
        f"</Content><AsRunDetail><Status>{status}</Status><Type>Primary</Type><StartDateTime>"
        f'<SmpteDateTime frameRate="25" broadcastDate="2026-03-14"><SmpteTimeCode>{start}'
        "</SmpteTimeCode></SmpteDateTime></StartDateTime><Duration><SmpteDuration><SmpteTimeCode>"
        f"{length}</SmpteTimeCode></SmpteDuration></Duration></AsRunDetail></BasicAsRun></AsRun>\n"
        for ad, start, length, status in events
    )
    return (
        '<?xml version="1.0"?>\n<BxfMessage xmlns="http://smpte-ra.org/schemas/2021/2012/BXF">'
        f'<BxfData><Schedule><Channel shortName="One"/>{rows}</Schedule></BxfData></BxfMessage>'
    )


def fixed_width(events):
    rows = [("House ID", "Start time", "Duration", "Status"), ["-" * n for n in (9, 23, 11, 31)]]
    rows += [(ad, f"2026-03-14 {start}", *rest) for ad, start, *rest in events]
    return "As-run log\nChannel: One\n\n" + "".join(
        "{:10}{:24}{:12}{}\n".format(*row) for row in rows
    )


@pytest.mark.parametrize("form", [bxf, fixed_width])
@pytest.mark.parametrize(
    "encoding, newline", [("utf-8", "\n"), ("utf-16", "\r\n"), ("cp1252", "\r")]
)
def test_a_playout_systems_log_gives_the_spots_that_aired(log, form, encoding, newline):
    content = form(PLAYOUT).replace("\n", newline).encode(encoding)
    rows = log(content, "asrun.txt", timezone="UTC", timecode_fps=25).rows
    aired = rows[rows.skipped.isna()]
    assert aired[["ad_id", "duration_s", "audience"]].to_numpy().tolist() == [
        ["AD1", 10, "One"],
        ["AD3", 6, "One"],
    ]
    assert list(aired.start_s - datetime(2026, 3, 14, 20, tzinfo=UTC).timestamp()) == [2, 12]


def test_an_ads_code_comes_before_a_house_number_and_its_actual_start_before_the_planned(log):
    rows = log("House Number,ISCI,Start Time,Actual Start Time,Length\nH1,AD1,10,12,30\n").rows
    assert (rows.ad_id[0], rows.start_s[0]) == ("AD1", 12)


def test_xml_that_is_cut_off_or_no_log_is_refused(log):
    with pytest.raises(InputError, match="XML that cannot be read"):
        log(bxf(PLAYOUT)[:-40])
    with pytest.raises(InputError, match="not a BXF as-run log"):
        log("<html><body>Sign in</body></html>")

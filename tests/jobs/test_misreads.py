"""Inputs that could pass for something else give the right value, or a refusal with the cause."""

import io
from datetime import UTC, date, datetime, time

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from hpe.jobs.inputs import cells, run_inputs
from hpe.schemas.errors import InputError
from hpe.schemas.settings import Inputs

MIDNIGHT_S = datetime(2026, 3, 14, tzinfo=UTC).timestamp()
DATED = "channel,date,ad_id,start,duration"


@pytest.fixture
def read(tmp_path):
    def run(kind, content):
        path = tmp_path / "input.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        given = (path if kind == name else None for name in ("manifest", "ads", "tuning"))
        found = run_inputs.read(*given, Inputs(timezone="UTC"))
        if kind == "manifest":
            return [item.described for item in found.listing.recordings]
        return found.tuning if kind == "tuning" else found.ads.rows.sort_values("ad_id")

    return run


def workbook(*sheets, merged=(), formats=None, epoch=None):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.epoch = epoch or book.epoch
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet() if number else book.active
        for row in rows:
            sheet.append(row.split(",") if isinstance(row, str) else row)
    for cell_range in merged:
        book.active.merge_cells(cell_range)
    for cell, code in (formats or {}).items():
        book.active[cell].number_format = code
    book.save(buffer)
    return buffer.getvalue()


def dated(*starts, header=DATED):
    return "\n".join([header, *(f"A,2026-03-14,a{n},{s},30" for n, s in enumerate(starts))])


def hours(moments_s):
    return [round((moment_s - MIDNIGHT_S) / 3600, 3) for moment_s in moments_s]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (dated("20.15"), [20.25]),
        (dated("2015", "915"), [20.25, 9.25]),
        (dated("0.84375", "0.5"), [20.25, 12]),
        (dated("91500", "201500"), [9.25, 20.25]),
        (dated("20:15", header=DATED.replace("date", "Transmission Date")), [20.25]),
        (
            workbook(
                [DATED, ["A", date(2026, 3, 14), "a", "20:15", 30]]
                + [[None, None, ad, "20:30", 30] for ad in "bc"],
                merged=["A2:A4", "B2:B4"],
            ),
            [20.25, 20.5, 20.5],
        ),
        *(
            (
                workbook(
                    [DATED, ["A", date(2026, 3, 14), "a", 1.0625, 30]],
                    formats={"D2": code},
                    epoch=epoch,
                ),
                [25.5],
            )
            for code in ("hh:mm", "[HH]:MM")
            for epoch in (None, CALENDAR_MAC_1904)
        ),
        (dated("23:59:24", "00:00:00", "00:30"), [23.99, 24, 24.5]),
        (dated("00:30", "23:30", "20:00"), [24.5, 23.5, 20]),
        (dated("00:30", "20:00", "23:30"), [0.5, 20, 23.5]),
        (dated("20:00", "00:30", "23:30", "12:00"), [20, 0.5, 23.5, 12]),
        (dated("23:30", "00:00") + "\nB,2026-03-14,b,00:30,30", [23.5, 24, 24.5]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_time_of_day(read, content, expected):
    rows = read("ads", content)
    assert rows.wall_clock.all() and hours(rows.start_s) == expected


@given(st.sets(st.integers(6 * 60, 30 * 60 - 1), max_size=8))
def test_a_broadcast_day_reads_the_same_with_hours_past_24_or_without(read, minutes):
    minutes = sorted(minutes | {20 * 60})
    plain, wrapped = ([f"{m // 60 % day:02}:{m % 60:02}" for m in minutes] for day in (48, 24))
    assert hours(read("ads", dated(*wrapped)).start_s) == hours(read("ads", dated(*plain)).start_s)


def test_a_tuning_log_runs_past_midnight(read):
    log = "home,channel,date,from,to\nh,A,2026-03-14,23:30,00:00\nh,B,2026-03-14,00:00:00,00:30"
    rows = read("tuning", log)
    assert (hours(rows.from_s), hours(rows.to_s)) == ([23.5, 24], [24, 24.5])


OFFSETS = "ad_id,start,duration"


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        (workbook([OFFSETS, ["x", time(0, 1), 5]], formats={"B2": "HH:MM:SS"}), "start_s", [60]),
        (f"{OFFSETS},fps\nx,04:00:00:00,5,5\ny,04:00:00:00,5,10", "start_s", [14_400] * 2),
        ("channel,date,ad_id,offset,duration\nA,2026-03-14,x,2015,5", "start_s", [2015]),
        (f"{OFFSETS},fps\nx,0,00:01:00;00,29.97", "duration_s", [60]),
        ("ad_id,start,Length (frames),fps\nx,0,750,25", "duration_s", [30]),
        (f"{OFFSETS}\nx,0,0.000347222222\ny,60,1.74E-04", "duration_s", [30, 15]),
        (f"{OFFSETS}\nx,0,750s\ny,900,0.3s", "duration_s", [750, 0.3]),
        (f"{OFFSETS}\nx,0,30\ny,30,30\nz,60,1800", "duration_s", [30, 30, 1800]),
        ("ad_id;start;duration;impressions\nx;0;5;85.000", "impressions", [85_000]),
        (f'{OFFSETS},impressions\nx,0,5,"85,000"', "impressions", [85_000]),
        (f"{OFFSETS}\nx,10,5\ny,20,5\nTotal,30,10", "ad_id", ["x", "y"]),
        (f"{OFFSETS}\nx,10,5\ny,20,5\nTotal,40,5", "ad_id", ["Total", "x", "y"]),
        (f"{OFFSETS},Cost (EUR)\nx,0,5,12.50", "currency", ["EUR"]),
        (workbook([OFFSETS, "x,0,5"], ["Notes", "Made,2026-03-14 10:00"]), "ad_id", ["x"]),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_value(read, content, column, expected):
    assert read("ads", content)[column].tolist() == expected


@pytest.mark.parametrize(
    "content",
    [
        f"{OFFSETS},TX Status\nx,0,5,Aired\ny,5,5,Pre-empted\nz,10,5,N",
        f"{OFFSETS},Preempted\nx,0,5,No\ny,5,5,Yes\nz,10,5,x",
        f"{OFFSETS},Remarks\nx,0,5,moved\ny,5,5,preempted\nz,10,5,Did not air",
        workbook(
            [f"{OFFSETS},status", "x,0,5,aired", "y,5,5,preempted", "z,10,5"], merged=["D3:D4"]
        ),
    ],
    ids=["status", "flag", "remarks", "merged"],
)
def test_ads_that_did_not_air(read, content):
    assert read("ads", content).skipped.fillna("").tolist() == ["", "not aired", "not aired"]


@pytest.mark.parametrize(
    ("kind", "content", "cause"),
    [
        ("ads", dated("20.25", "20.50"), "no clear time of day"),
        ("ads", dated("72975"), "no clear time of day"),
        ("ads", dated("20:15", header=DATED.replace("date", "Sendetag")), "under 'Sendetag'"),
        ("ads", dated("20:15") + "\nA,,b,20:30,30\nA,,c,20:45,30", "row 3.* has no date"),
        ("ads", f"channel,{OFFSETS}\nA,x,20:15,30", "Add a date column"),
        ("ads", dated("23:59:30", "00:00:00", "20:00", "19:00"), "the day after"),
        ("ads", f"{OFFSETS}\nx,0.000694444,30", "fraction of a day"),
        ("ads", f"{OFFSETS},fps\nx,0,750,25", "count of frames"),
        ("ads", f"{OFFSETS}\nx,0,00:30:00", "1800 s, too long"),
        ("ads", f"{OFFSETS}\nx,0,0.30\ny,60,1.00\nz,120,1.00", "too short"),
        ("ads", f"{OFFSETS}\n1.23457E+11,0,5", "spreadsheet has rounded"),
        ("ads", workbook([OFFSETS, [1.23457e11, 0, 5]], formats={"A2": "0.00E+00"}), "rounded"),
        ("ads", f"{OFFSETS},cost\nx,0,5,£10\ny,5,5,€10", "in EUR, and others are in GBP"),
        ("ads", f"{OFFSETS},cost,currency\nx,0,5,1,usd\ny,5,5,1,CAD", "in CAD"),
        ("ads", f"{OFFSETS},impressions\nx,0,5,85.000", "thousands mark"),
        ("ads", workbook([OFFSETS, "x,0,5"], ["Kopie,Beginn,Dauer", "y,9,5"]), "sheet 'Sheet1'"),
        ("manifest", workbook(["path", "a.mp4"], ["Datei", "b.mp4"]), "sheet 'Sheet1'"),
        ("manifest", "path,household\na.mp4,#N/A\nb.mp4,#N/A", "spreadsheet's error"),
        ("manifest", "path,household\na.mp4,h\nb.mp4,", "row 3.* is empty"),
        ("manifest", "path,household\na.mp4,h\nb.mp4,NULL", "names no home"),
        ("manifest", "path;weight\na.mp4;5.000", "thousands mark"),
        ("tuning", "home,channel,from,to\n#N/A,A,2026-03-14 20:00,21:00", "spreadsheet's error"),
    ],
    ids=lambda value: "" if isinstance(value, bytes) else None,
)
def test_a_refusal(read, kind, content, cause):
    with pytest.raises(InputError, match=cause):
        read(kind, content)


@pytest.mark.parametrize(
    "content",
    [
        workbook(["path,household", "a.mp4,h", "b.mp4"], merged=["B2:B3"]),
        "path,session,household\na.mp4,s,h\nb.mp4,s,",
    ],
    ids=["merged", "by session"],
)
def test_a_home_that_is_named_once(read, content):
    assert [described.household_id for described in read("manifest", content)] == ["h", "h"]


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize(
    ("texts", "weights"),
    [(["1.125"], [1.125]), (["1,125", "2"], [1.125, 2]), (["1.125", "950"], [1125, 950])],
)
def test_weights_with_three_decimals(read, separator, texts, weights):
    lines = [f"path{separator}weight", *(f"{n}.mp4{separator}{t}" for n, t in enumerate(texts))]
    assert [described.weight for described in read("manifest", "\n".join(lines))] == weights


def test_the_limit_on_rows_holds_for_old_mac_line_ends(monkeypatch):
    monkeypatch.setattr(cells, "MAX_ROWS", 100)
    with pytest.raises(InputError, match="more than 100 rows"):
        cells.grids("ads.csv", b"x,0,5\r" * 200)

"""Results for a terminal. Users' text is never read as markup, and cannot move the cursor."""

import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

if TYPE_CHECKING:
    from hpe.jobs.summary import Summary

MAX_LINES = 20


def _plain(value: object) -> Text:
    if isinstance(value, float):
        value = "n/a" if math.isnan(value) else f"{value:.3f}"
    return Text(re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(value)))


def line(text: str) -> None:
    print(_plain(text).plain)


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    columns = (Column(_plain(heading), overflow="fold") for heading in headings)
    drawn = Table(*columns, box=box.SIMPLE_HEAD)
    for row in rows:
        drawn.add_row(*map(_plain, row))
    Console(width=None if sys.stdout.isatty() else 200).print(drawn)


def frame(rows: Any) -> None:
    table(list(rows.columns), rows.itertuples(index=False))


def ad_log(rows: Any) -> None:
    """An apostrophe keeps an id from being a spreadsheet's formula. Reading a log removes it."""
    guarded = rows.replace(r"^([=+\-@])", r"'\1", regex=True)
    sys.stdout.write(guarded.to_csv(index=False, lineterminator="\n"))


def as_json(value: object) -> None:
    # Read back once, to turn NaN, which JSON lacks, into null.
    print(json.dumps(json.loads(json.dumps(value), parse_constant=lambda _: None), indent=2))


def causes(what: str, by_recording: dict[str, str]) -> None:
    for name, cause in list(by_recording.items())[:MAX_LINES]:
        line(f"{what}: {name}: {cause}")
    if len(by_recording) > MAX_LINES:
        line(f"{what}: {len(by_recording) - MAX_LINES:,} more")


def troubled_homes(homes: list[dict[str, Any]]) -> None:
    from hpe.jobs.report.text import number, percent

    if troubled := [home for home in homes if home["problems"]]:
        line(f"Homes with a problem: {len(troubled):,} of {len(homes):,}.")
        table(
            ["home", "problems", "last seen", "dark", "gaps", "face px", "failed files"],
            (
                [
                    *(home["household_id"], home["problems"], home["last_seen"]),
                    *(percent(home["dark_share"]), percent(home["lost_share"])),
                    *(number(home["face_px"]), home["failed_recordings"]),
                ]
                for home in troubled
            ),
        )


def summary(done: "Summary", with_ads: bool) -> None:
    from hpe.jobs.report.text import interval, percent, rows
    from hpe.schemas import paths

    if done.recordings:
        line(
            f"Recordings: {done.recordings:,}, of which {done.extracted:,} extracted now; "
            f"{len(done.failed):,} failed, {len(done.partial):,} partial."
        )
    if done.listened:
        line(f"Recordings listened to: {done.listened:,}.")
    causes("Failed", done.failed)
    causes("Partial", done.partial)
    causes("Not aggregated", done.failed_sessions)
    if done.airings:
        line(f"Airings: {done.airings}.")
    if not with_ads:
        return
    line(f"Sessions aggregated: {done.sessions_aggregated:,}.")
    ads = done.store.ad_metrics
    if ads.empty:
        line("No ads yet: give an ad log with --ads, or the ads' files with --creatives.")
    else:
        table(
            ["ad", "name", "watched", "95% interval", "attention", "homes", "airings"],
            (
                [
                    ad["ad_id"],
                    ad["name"] or "",
                    percent(ad["starter_attention"]),
                    interval(ad, "starter_attention").replace("no interval", "none"),
                    percent(ad["attention_rate"]),
                    ad["households"],
                    ad["airings"],
                ]
                for ad in rows(ads[:MAX_LINES])
            ),
        )
        if len(ads) > MAX_LINES:
            line(f"And {len(ads) - MAX_LINES:,} more ads, in the table ad_metrics.")
        if len(ads) > 1:
            line("These are as the ads ran. The report ranks them apart from where they ran.")
        for reason in ads.no_interval[:MAX_LINES].dropna().unique():
            line(f"No interval where {reason}.")
    if done.store.files.exists(paths.REPORT):
        line(f"Report: {done.store.files.name.rstrip('/')}/{paths.REPORT}")

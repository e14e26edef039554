"""The commands that work on a store's results."""

import contextlib
from typing import Annotated, Any

from typer import Argument, Exit, Option

import hpe
from hpe.jobs.cli import options


def report(
    store: options.Store,
    since: Annotated[
        str | None,
        Option("--since", "--from", metavar="DATE", help="The first session date, as 2026-03-14."),
    ] = None,
    until: Annotated[
        str | None, Option("--until", "--to", metavar="DATE", help="The last session date.")
    ] = None,
    brand: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Only this brand's ads. Others become an anonymous benchmark."),
    ] = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="COLUMN=VALUE",
            help="Only airings with this value in the log or manifest. With !=, all the others.",
        ),
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Add a cut, such as programme or week.")
    ] = None,
    compare: Annotated[
        tuple[str, str] | None,
        Option(metavar="AD AD", help="Test these two ads alone, and overlay their curves."),
    ] = None,
    creatives: Annotated[
        str | None, Option(metavar="DIR", help="The ads' own files, for frames under the curves.")
    ] = None,
    out: Annotated[
        str | None,
        Option(metavar="PATH", help="A folder, an .html or a .pptx file. [default: the store]"),
    ] = None,
) -> None:
    """Write the report as a page or a deck, with its figures as xlsx, CSV and images.

    --brand, --where and --by may each be given several times.
    """
    from hpe.jobs.cli import printing

    written = hpe.report(
        store,
        since=since,
        until=until,
        brand=brand or None,
        where=where,
        by=by,
        compare=compare,
        creatives=creatives,
        out=out,
    )
    printing.line(f"Report: {written}")


def status(
    store: options.Store,
    as_json: options.Json = False,
    check: Annotated[
        bool, Option("--check", help="Exit with code 3 if there is a problem.")
    ] = False,
) -> None:
    """Show what is done, what failed and why, the homes with a problem, and each run."""
    from hpe.jobs.cli import printing
    from hpe.jobs.commands.status import has_problems

    (printing.as_json if as_json else _print_status)(found := hpe.status(store))
    if check and has_problems(found):
        raise Exit(options.SOME_INPUTS_FAILED)


def _print_status(found: dict[str, Any]) -> None:
    from hpe.jobs.cli import printing

    counts = ", ".join(f"{count:,} {state}" for state, count in found["recordings"].items())
    printing.line(f"Recordings: {counts}.")
    printing.line(
        f"Footage: {found['hours']:,.2f} hours, {found['measured_hours']:,.2f} of them measured."
    )
    for last in found["dates"][-1:]:
        printing.line(
            f"Homes counted on {last['date']}: {last['homes']:,} of {len(found['homes']):,}."
        )
    if found["running"]:
        printing.line("A run is writing to the store.")
    elif not found["aggregated"]:
        printing.line("The derived tables are out of date: run `hpe aggregate`.")
    for problem in found["problems"]:
        printing.line(
            f"{problem['status'].capitalize()}: {problem['recording_id']}: {problem['error']}"
        )
    for session in found["failed_sessions"]:
        printing.line(f"Not aggregated: {session['session_id']}: {session['error']}")
    if dates := ", ".join(found["damaged_dates"]):
        printing.line(f"Derived files are lost for {dates}: run `hpe aggregate --verify`.")
    for recipe in found["recipes"] if len(found["recipes"]) > 1 else []:
        stated = recipe["settings"] | {
            name: digest[:8] for name, digest in recipe["models"].items()
        }
        printing.line(f"Mixed settings: {recipe['recordings']:,} with {stated}")
    printing.troubled_homes(found["homes"])
    plain = ["started", "command", "ended", "given", "ok", "partial", "failed"]
    printing.table(
        [*plain, "hours", "took", "x real time"],
        (
            [
                *(run[name] for name in plain),
                run["hours"],
                f"{run['wall_s']:,.0f} s",
                f"{run['times_real_time'] or 0:,.1f}",
            ]
            for run in found["runs"]
        ),
    )


def overlay(
    store: options.Store,
    recording_id: Annotated[str, Argument(metavar="RECORDING_ID")],
    out: Annotated[str, Option(metavar="FILE.mp4", help="The video to write.")],
    start: Annotated[float, Option(help="From this second of the recording.")] = 0,
    end: Annotated[float | None, Option(help="Up to this second.")] = None,
    blur: Annotated[bool, Option("--blur", help="Blur the room, and heads even more.")] = False,
    video: Annotated[
        str | None, Option(metavar="PATH", help="Where the recording is, if it has moved.")
    ] = None,
) -> None:
    """Draw the stored results on a recording."""
    from hpe.jobs.locations import redacted

    hpe.overlay(store, recording_id, out, start_s=start, end_s=end, blur=blur, video=video)
    print(f"Wrote {redacted(out)}")


def validate(
    store: options.Store,
    truth: Annotated[
        str | None,
        Option(metavar="FILE", help="Coded seconds or spans. [default: the codes of hpe review]"),
    ] = None,
    settings: options.Settings = None,
    as_json: options.Json = False,
) -> None:
    """Compare a store with what coders saw."""
    from hpe.jobs.cli import printing

    found = hpe.validate(store, truth, settings=settings)
    frames = {
        "confusion": found.confusion.reset_index(),
        "ads": found.ads,
        "by_recording": found.by_recording,
        "ads_by_recording": found.ads_by_recording,
    }
    if as_json:
        printing.as_json(
            {"overall": found.overall} | {n: rows.to_dict("records") for n, rows in frames.items()}
        )
        return
    printing.line(found.headline)
    printing.table(["overall", ""], found.overall.items())
    titles = (
        "Confusion: coded down, found across",
        "Each ad's rate",
        "By recording",
        "Each ad's rate, by recording",
    )
    for title, rows in zip(titles, frames.values(), strict=True):
        if len(rows):
            printing.line(title)
            printing.frame(rows)


def review(
    store: options.Store,
    port: Annotated[
        int, Option(min=0, max=65_535, help="[default: any that is free]", show_default=False)
    ] = 0,
) -> None:
    """Serve the operator's page: the panel, each camera and its zones, and coding by eye."""
    from hpe.jobs.review.server import server

    listening, address = server(store, port)
    print(f"Open {address}\nPress Ctrl+C to stop. Codes and zones are saved as you go.", flush=True)
    with contextlib.suppress(KeyboardInterrupt), listening:
        listening.serve_forever()


def forget(
    store: options.Store,
    household: Annotated[str, Option(metavar="ID", help="The household to remove.")],
) -> None:
    """Remove a household from every table and report, for good."""
    count = hpe.forget(store, household)
    print(f"Forgotten, with its recordings ({count:,}). Its video files are not touched.")

"""The commands that run the job."""

import contextlib
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import hpe
from hpe.jobs.cli import options

if TYPE_CHECKING:
    from hpe.jobs.summary import Summary


def _extracting(command: Callable[[dict[str, Any]], None]) -> Callable[..., None]:
    """Give `run` and `extract` their arguments, which are the same."""

    def with_arguments(
        context: typer.Context,
        recordings: options.Recordings,
        out: options.Out,
        ads: options.Ads = None,
        tuning: options.Tuning = None,
        replaces: options.Replaces = None,
        creatives: options.Creatives = None,
        targets: options.Targets = None,
        settings: options.Settings = None,
        workers: options.Workers = None,
        scheduler: options.Scheduler = None,
        detector: options.Detector = None,
        estimator: options.Estimator = None,
        rule: options.Rule = None,
        model_dir: options.ModelDir = None,
        samples_per_s: options.SamplesPerS = None,
        timezone: options.Timezone = None,
        date_order: options.DateOrder = None,
        timecode_fps: options.TimecodeFps = None,
        impressions: options.WhatImpressions = None,
        frame_rate: options.FrameRate = None,
        ads_only: options.AdsOnly = None,
        retry_failed: options.RetryFailed = None,
    ) -> None:
        command(context.params)

    with_arguments.__name__, with_arguments.__doc__ = command.__name__, command.__doc__
    return with_arguments


def _finish(done: "Summary", with_ads: bool) -> None:
    from hpe.jobs.cli import printing

    printing.summary(done, with_ads)
    if done.unreachable:
        printing.line(f"Recordings whose server was down: {done.unreachable:,}. Run this again.")
        raise typer.Exit(options.STOPPED)
    if not done.complete:
        raise typer.Exit(options.SOME_INPUTS_FAILED)


@_extracting
def run(arguments: dict[str, Any]) -> None:
    """Extract what is new, aggregate, and write the report."""
    _finish(hpe.run(**arguments), with_ads=True)


@_extracting
def extract(arguments: dict[str, Any]) -> None:
    """Find and follow the faces in new or changed videos."""
    _finish(hpe.extract(**arguments), with_ads=False)


def aggregate(
    context: typer.Context,
    store: options.Store,
    ads: options.Ads = None,
    tuning: options.Tuning = None,
    replaces: options.Replaces = None,
    creatives: options.Creatives = None,
    targets: options.Targets = None,
    settings: options.Settings = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    rule: options.Rule = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    timecode_fps: options.TimecodeFps = None,
    impressions: options.WhatImpressions = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Look for lost files on every date, not just a few.")
    ] = False,
) -> None:
    """Redo viewers, attention and ad metrics; decodes no picture."""
    _finish(hpe.aggregate(**context.params), with_ads=True)


def logs(
    store: options.Store,
    drop: Annotated[
        str | None, typer.Option(metavar="LOG", help="Remove this log, and aggregate again.")
    ] = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
) -> None:
    """List a store's ad and tuning logs, or drop one."""
    from hpe.jobs.cli import printing

    if drop is not None:
        _finish(hpe.drop_log(store, drop, workers=workers, scheduler=scheduler), with_ads=True)
        return
    found = hpe.logs(store)
    if found.empty:
        printing.line("The store has no logs.")
    for row in found.to_dict("records"):  # not a table, which would fold a long path
        dates = f"{row['first_date']} to {row['last_date']}"
        printing.line(f"{row['kind']:<6} {row['rows']:>9,} rows  {dates}  {row['log']}")


def check(
    context: typer.Context,
    recordings: Annotated[
        str | None,
        typer.Argument(
            metavar="[RECORDINGS]", help="Without it, only the settings and models are checked."
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(metavar="STORE", help="A store to plan against. It is not changed."),
    ] = None,
    ads: options.Ads = None,
    tuning: options.Tuning = None,
    replaces: options.Replaces = None,
    creatives: options.Creatives = None,
    settings: options.Settings = None,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    model_dir: options.ModelDir = None,
    samples_per_s: options.SamplesPerS = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
    timecode_fps: options.TimecodeFps = None,
    frame_rate: options.FrameRate = None,
    ads_only: options.AdsOnly = None,
) -> None:
    """Validate the inputs and size the job, without running it."""
    from hpe.jobs.cli import printing
    from hpe.jobs.commands import check

    if recordings is None:
        arguments = {
            name: value
            for name, value in context.params.items()
            if name not in ("recordings", "out", "replaces")
        }
        printing.line(f"All in order, with the models {', '.join(check.set_up(**arguments))}.")
        return
    found = check.check(**context.params)
    length = f"{found.hours:,.2f} hours ({timedelta(seconds=round(found.hours * 3600))})"
    printing.line(f"Recordings: {found.recordings:,}, with {length} of footage.")
    printing.causes("Unreadable", found.unreadable)
    if ads:
        printing.line(
            f"Ad log: {', '.join(f'{n:,} {what}' for what, n in found.log_rows.items())}."
        )
        printing.line(
            f"Airings that match a recording: {found.airings_matched:,} of {found.airings:,}."
        )
    if out and found.airing_changes:
        printing.line(f"Airings in the store would be: {found.airing_changes}.")
    printing.line(
        f"To extract: {found.to_extract:,}, which will take about "
        f"{timedelta(seconds=round(found.estimated_s))}, {found.workers} at a time."
    )
    if found.unreadable:
        raise typer.Exit(options.SOME_INPUTS_FAILED)


def listen(
    context: typer.Context,
    recordings: options.Recordings,
    creatives: Annotated[str, typer.Option(metavar="DIR", help="The ads' video or sound files.")],
    settings: options.Settings = None,
    workers: options.Workers = None,
    timezone: options.Timezone = None,
    date_order: options.DateOrder = None,
) -> None:
    """Find the ads by their sound, and print them as an ad log."""
    from hpe.jobs.cli import printing

    found = hpe.listen(**context.params)
    printing.ad_log(found.heard)
    with contextlib.redirect_stdout(sys.stderr):
        for row in found.ambiguous.to_dict("records"):
            printing.line(
                f"Left out as ambiguous: {row['recording_id']} at {row['start']:.1f} s, where the "
                f"{row['heard_s']:.1f} s heard fit {' and '.join(row['ad_id'])} alike."
            )
        printing.causes("No sound", dict.fromkeys(found.without_sound, "nothing could be heard."))
        printing.causes("Failed", found.failed)
    if found.failed:
        raise typer.Exit(options.SOME_INPUTS_FAILED)


def demo(
    out: Annotated[
        Path, typer.Option(metavar="FOLDER", help="For the staged inputs and their store.")
    ] = Path("hpe-demo"),
    workers: options.Workers = None,
) -> None:
    """Stage a small panel, and run the real job on it."""
    from hpe.jobs.cli import printing
    from hpe.jobs.demo import panel

    done = panel.demo(out, workers)
    printing.summary(done, with_ads=True)
    printing.line(panel.NOTE)
    printing.line(panel.clock_note(done.store))
    scripted = ", ".join(f"{ad_id} {rate:.0%}" for ad_id, rate in panel.scripted_rates().items())
    printing.line(f"The script's own rates: {scripted}.")
    if not done.complete:
        raise typer.Exit(options.SOME_INPUTS_FAILED)

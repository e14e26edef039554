"""The command line. Each command imports what it needs when it runs, so that help is quick."""

import logging
import signal
import sys

import typer

from hpe.jobs.cli import evaluate, job, options, results, vision
from hpe.schemas import errors
from hpe.schemas.errors import ClusterLostError, HpeError, OutageError, ProgramError

app = typer.Typer(
    help="Measure whether people watch TV ads. Start with `hpe demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (job.demo, job.check, job.run, job.extract, job.aggregate, job.listen, job.logs):
    app.command(cls=options.Sectioned)(command)
for command in (results.report, results.status, results.review, results.overlay, results.validate):
    app.command()(command)
for command in (results.forget, vision.pose, vision.stage, vision.train):
    app.command()(command)
app.add_typer(evaluate.app, name="evaluate")


def _version(wanted: bool) -> None:
    if wanted:
        from hpe.schemas.version import build

        print(f"hpe {build()}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_version, is_eager=True, help="Show the version."
    ),
    verbose: bool = typer.Option(False, "--verbose", "-v", help="Show the workers' tracebacks."),
) -> None:
    handler = logging.StreamHandler()
    stamp = "" if sys.stderr.isatty() else "%(asctime)s "
    handler.setFormatter(logging.Formatter(f"{stamp}%(message)s", "%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("hpe")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.DEBUG if verbose else logging.INFO)
    if not verbose:  # clients of S3 and SFTP log tracebacks of the errors that we report anyway
        logging.getLogger().addHandler(logging.NullHandler())


def main() -> None:
    # Schedulers end a job with SIGTERM, and shells start background jobs with SIGINT ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="hpe")
    except ImportError as error:
        if not (advice := errors.extra_to_install(error)):
            raise
        print(f"Error: {advice}", file=sys.stderr)
        sys.exit(2)
    except (HpeError, OSError) as error:
        from hpe.jobs.locations import safe_message

        print(f"Error: {safe_message(str(error))}", file=sys.stderr)
        is_stopped = isinstance(error, ClusterLostError | OutageError | ProgramError | OSError)
        sys.exit(1 if is_stopped else 2)

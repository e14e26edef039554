"""The studies of `hpe evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option, Typer

from hpe.jobs.cli import options
from hpe.schemas.errors import InputError

if TYPE_CHECKING:
    from hpe.jobs.evaluation import Tables
    from hpe.schemas.settings import Settings

app = Typer(
    help="Measure the models on public or your own data.",
    no_args_is_help=True,
    rich_markup_mode=None,
)

Out = Annotated[Path | None, Option(metavar="FOLDER", help="For the tables as CSV, and any plots.")]
Teachers = Annotated[Path, Option(metavar="FOLDER", help="The files of YuNet-n and FSA-Net.")]
Clips = Annotated[Path, Argument(metavar="CLIPS", help="A video, or a folder of them.")]


def _prepared(out: Path | None, **changes: object) -> "Settings":
    import cv2

    from hpe.jobs.store import configuration

    cv2.setNumThreads(1)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    return configuration.settings_of(None, changes)


def _show(tables: "Tables", out: Path | None, as_json: bool) -> None:
    from hpe.jobs.cli import printing
    from hpe.jobs.evaluation import faces
    from hpe.jobs.report import exports

    if out:
        for name, table in tables.items():
            stem = "_".join(name.replace("'", "").split())
            (out / f"{stem}.csv").write_bytes(exports.as_csv(table))
        if "predictions" in tables and tables["predictions"].found_yaw.notna().any():
            faces.plot_cumulative_error(tables["predictions"], out / "cumulative_error.png")
            faces.plot_confusion(tables["predictions"], out / "confusion.png")
    shown = {name: table for name, table in tables.items() if name != "predictions"}
    if as_json:
        printing.as_json({name: table.to_dict("records") for name, table in shown.items()})
        return
    for name, table in shown.items():
        printing.line(name.capitalize())
        printing.frame(table)


@app.command()
def pose(
    data: Annotated[
        Path,
        Argument(metavar="DATA", help="A Pointing'04 folder, or a table of pictures with angles."),
    ],
    estimator: options.Estimator = None,
    detector: options.Detector = None,
    model_dir: options.ModelDir = None,
    teachers: options.Teachers = None,
    split: Annotated[
        Literal["person", "random", "none"] | None,
        Option(help="Pointing'04: the folds to train anew on. [default: person; for net, none]"),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, help="Of a split by person. [default: one a person]")
    ] = None,
    roi: options.Roi = False,
    face_px: Annotated[
        int | None, Option(min=4, help="A table: scale each picture until its box is this long.")
    ] = None,
    light: Annotated[
        float, Option(min=0.01, max=1, help="A table: dim each picture to this share.")
    ] = 1.0,
    max_yaw: Annotated[
        float, Option(help="A table: leave out the faces that are turned further.")
    ] = 180.0,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Accuracy and error of an estimator."""
    from hpe.jobs.evaluation import faces

    settings = _prepared(
        out,
        estimator=estimator,
        detector=detector,
        model_dir=model_dir,
        workers=workers,
        scheduler=scheduler,
    )
    if not data.is_dir():
        if split or folds or roi:
            raise InputError("--split, --folds and --roi are for a Pointing'04 folder.")
        tables = faces.on_labelled(data, settings.extraction, teachers, face_px, light, max_yaw)
        return _show(tables, out, as_json)
    from hpe.jobs.evaluation import papers  # only this needs the papers extra

    if detector or face_px or light != 1 or max_yaw != 180:
        raise InputError(
            "--detector, --face-px, --light and --max-yaw are for a table of pictures."
        )
    elif split == "none" or (split is None and settings.extraction.estimator == "net"):
        tables = papers.as_shipped(data, settings, teachers)
    else:
        tables = papers.retrained(
            data, settings, teachers, split or "person", folds, seed, roi, out
        )
    _show(tables, out, as_json)


@app.command()
def ablations(
    pointing04: Annotated[Path, Argument(metavar="POINTING04")],
    teachers: options.Teachers = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    scheduler: options.Scheduler = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """The Dirichlet forest: parts, layers, pf and occlusion."""
    from hpe.jobs.evaluation import papers

    settings = _prepared(out, workers=workers, scheduler=scheduler)
    _show(papers.ablations(pointing04, settings, teachers, seed), out, as_json)


@app.command()
def detection(
    teachers: Teachers,
    clips: Annotated[Path | None, Option(metavar="FOLDER", help="Videos of people.")] = None,
    rooms: Annotated[
        Path | None, Option(metavar="PICTURES", help="Rooms with nobody in them.")
    ] = None,
    fairface: Annotated[
        Path | None, Option(metavar="TABLE", help="Its val split is pasted into the rooms.")
    ] = None,
    detector: options.Detector = None,
    estimator: options.Estimator = None,
    model_dir: options.ModelDir = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Faces found, false finds, and both by group."""
    from hpe.jobs.evaluation import faces

    if not (rooms or clips) or (fairface and not rooms):
        raise InputError("Give --clips or --rooms. --fairface needs --rooms too.")
    settings = _prepared(
        out, detector=detector, estimator=estimator, model_dir=model_dir
    ).extraction
    tables = faces.in_clips(clips, settings, teachers) if clips else {}
    tables |= faces.in_empty_rooms(rooms, settings, teachers, out) if rooms else {}
    tables |= faces.by_group(fairface, rooms, settings, teachers) if fairface and rooms else {}
    _show(tables, out, as_json)


@app.command()
def people(
    clips: Annotated[Path | None, Option(metavar="FOLDER", help="Videos of people.")] = None,
    counts: Annotated[
        Path | None,
        Option(metavar="TABLE", help="recording_id, second, people and perhaps watching."),
    ] = None,
    rooms: Annotated[
        Path | None, Option(metavar="PICTURES", help="Rooms with nobody in them, to be filmed.")
    ] = None,
    teachers: Annotated[
        Path | None, Option(metavar="FOLDER", help="With YOLOX-nano's file, to compare.")
    ] = None,
    model_dir: options.ModelDir = None,
    workers: options.Workers = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """People and watchers that the job finds and invents."""
    from hpe.jobs.evaluation import people as study

    if not (rooms or clips) or bool(clips) != bool(counts):
        raise InputError("Give --clips with --counts, or --rooms, or all three.")
    settings = _prepared(out, model_dir=model_dir, workers=workers)
    tables = study.in_clips(clips, counts, settings, teachers) if clips and counts else {}
    tables |= study.in_empty_rooms(rooms, settings, teachers) if rooms else {}
    _show(tables, out, as_json)


@app.command()
def rendered(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="What `hpe stage` wrote.")],
    store: Annotated[
        Path | None, Option(help="Score this store of those homes, instead of running the job.")
    ] = None,
    model_dir: options.ModelDir = None,
    workers: options.Workers = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """The job on rendered homes, by situation: lying, phone, dim, mirror and so on."""
    from hpe.jobs.evaluation.rendered import study

    _show(study(folder, _prepared(out, model_dir=model_dir, workers=workers), store), out, as_json)


@app.command()
def eyes(
    portraits: Annotated[
        Path | None,
        Option(
            metavar="TABLE", help="Tight faces, whose `eyes` is closed, at_camera or elsewhere."
        ),
    ] = None,
    fairface: Annotated[
        Path | None, Option(metavar="TABLE", help="Its val split is audited by group.")
    ] = None,
    teachers: options.Teachers = None,
    mediapipe: Annotated[
        Path | None, Option(metavar="PYTHON", help="The python of an environment with MediaPipe.")
    ] = None,
    face_px: Annotated[
        list[int] | None, Option(min=8, max=512, help="Repeatable. [default: 48, 32 and 24]")
    ] = None,
    model_dir: options.ModelDir = None,
    out: Out = None,
    as_json: options.Json = False,
) -> None:
    """Closed eyes and eye contact, and who is read as asleep."""
    from hpe.jobs.evaluation import eyes as study

    if not (portraits or fairface) or (fairface and not (teachers and mediapipe)):
        raise InputError("Give --portraits, or --fairface with --teachers and --mediapipe.")
    settings, sizes = _prepared(out, model_dir=model_dir).extraction, face_px or [48, 32, 24]
    tables = study.closed_and_contact(portraits, settings, sizes) if portraits else {}
    if fairface and teachers and mediapipe:
        tables |= study.by_group(fairface, settings, teachers, mediapipe, sizes[0])
    _show(tables, out, as_json)


@app.command()
def tracking(clips: Clips, out: Out = None, as_json: options.Json = False) -> None:
    """KLT's weights and the consistency check, under occlusion."""
    from hpe.jobs.evaluation import tracking as study

    _prepared(out)
    _show(study.evaluate(clips), out, as_json)


@app.command()
def cost(clip: Clips, teachers: Teachers, out: Out = None, as_json: options.Json = False) -> None:
    """Each model's time on one core, on a clip's first frame."""
    from hpe.jobs.evaluation import faces

    _prepared(out)
    _show(faces.cost(clip, teachers), out, as_json)

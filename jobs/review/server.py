"""Serve the page, on this machine alone and only to whoever has its token. It takes no lock."""

import json
import logging
import secrets
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import pandas as pd
from flask import Flask, Response, abort, request
from werkzeug.exceptions import HTTPException
from werkzeug.serving import BaseWSGIServer, make_server

from hpe.jobs import locations
from hpe.jobs.locations import Location
from hpe.jobs.metrics import agreement
from hpe.jobs.review import coding, homes
from hpe.jobs.store.reading import Store
from hpe.jobs.store.reviewed import ANSWERS, Clip, Reviewed
from hpe.jobs.store.state import StoreState, read_unlocked
from hpe.schemas import zones
from hpe.schemas.errors import HpeError, InputError

T = TypeVar("T")
HOST, CLIPS_AHEAD, MAX_NAME = "127.0.0.1", 10, 80
_HEADERS = {
    "Cache-Control": "no-store",  # or the browser would keep pictures of a home on its disk
    "Content-Security-Policy": "default-src 'self'; img-src blob: data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def _guard(app: Flask, token: str) -> None:
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=100_000)

    @app.before_request
    def require_the_token() -> None:
        # A cookie would also be sent to every other server on this machine.
        given = request.headers.get("X-Token") or request.args.get("token", "")
        if request.endpoint != "static" and not secrets.compare_digest(
            given.encode(), token.encode()
        ):
            abort(403, "Open the address that hpe review printed, with its token.")

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HpeError)
    @app.errorhandler(OSError)
    @app.errorhandler(HTTPException)
    def explained(error: Exception) -> tuple[dict[str, str], int]:
        if isinstance(error, HTTPException):
            return {"error": str(error.description)}, error.code or 500
        return {"error": locations.safe_message(str(error))}, 409


def _posted(name: str, kind: type[T]) -> T:
    value = request.json.get(name) if isinstance(request.json, dict) else None
    return value if isinstance(value, kind) else abort(400, f"The request lacks its {name}.")


def _coder(name: str) -> str:
    if not 0 < len(name := " ".join(name.casefold().split())) <= MAX_NAME:
        raise InputError(f"Give your name, in at most {MAX_NAME} characters.")
    return name


def application(store: Store, token: str) -> Flask:
    app, reviewed, drawing = Flask(__name__), Reviewed(store.files), threading.Lock()
    _guard(app, token)

    def read(work: Callable[[StoreState], T]) -> T:
        return read_unlocked(store.files, work)

    def clip_of(key: str) -> Clip:
        found = next((clip for clip in reviewed.clips() if clip.key == key), None)
        return found or abort(404, "That clip is no longer in the store.")

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/api/panel")
    def panel() -> dict[str, Any]:
        return read(homes.panel)

    @app.get("/api/home")
    def home() -> dict[str, Any]:
        return read(lambda state: homes.home(state, request.args["home"]))

    @app.get("/api/people")
    def people() -> list[dict[str, Any]]:
        name, second = request.args["recording"], request.args.get("second", 0, int)
        return read(lambda state: homes.people_at(state, homes.entry_of(state, name), second))

    @app.get("/api/picture")
    def picture() -> Response:
        entry = read(lambda state: homes.entry_of(state, request.args["recording"]))
        return Response(
            homes.picture(entry, request.args.get("second", 0, int)), mimetype="image/jpeg"
        )

    @app.post("/api/zones")
    def set_zones() -> dict[str, Any]:
        name = _posted("home", str)
        try:
            drawn = zones.parse(_posted("zones", str))
        except ValueError as error:
            raise InputError(f"That {error}") from None
        read(lambda state: homes.home(state, name))
        reviewed.set_zones(name, zones.as_text(drawn))
        return read(lambda state: homes.home(state, name))

    @app.post("/api/clips")
    def next_clips() -> dict[str, Any]:
        """Every coder gets the same clips. More are drawn once the quickest has few left."""
        done = reviewed.coded_by(_coder(_posted("coder", str)))
        passed = done | set(map(str, _posted("passed", list)))
        with drawing:
            clips = reviewed.clips()
            if sum(clip.key not in passed for clip in clips) < CLIPS_AHEAD:
                for clip in read(lambda state: coding.draw(state, clips)):
                    reviewed.add(clip)
        waiting = [clip.key for clip in reviewed.clips() if clip.key not in passed]
        return {"clips": waiting[:CLIPS_AHEAD], "coded": len(done)}

    @app.get("/api/clip")
    def play() -> Response:
        clip = clip_of(request.args["clip"])
        content = read(lambda s: coding.played(s, homes.entry_of(s, clip.recording_id), clip))
        return Response(content, mimetype="image/webp")

    @app.post("/api/code")
    def code() -> dict[str, Any]:
        clip, answer = clip_of(_posted("clip", str)), _posted("answer", str)
        if answer and answer not in ANSWERS:
            abort(400, f"An answer is one of: {', '.join(ANSWERS)}.")
        reviewed.code(clip, _coder(_posted("coder", str)), answer or None, _posted("missed", bool))
        return {}

    @app.get("/api/agreement")
    def agreed() -> dict[str, Any]:
        figures = pd.Series(
            agreement.of_codes(read(reviewed.codes)) | {"needed": agreement.MIN_CLIPS}
        )
        return dict(json.loads(figures.to_json()))

    return app


def server(store: Location, port: int = 0) -> tuple[BaseWSGIServer, str]:
    """Return a server that is listening, and its address. Port 0 is any that is free."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its log would name the homes
    token = secrets.token_urlsafe(24)
    listening = make_server(HOST, port, application(Store(store), token), threaded=True)
    return listening, f"http://{HOST}:{listening.port}/?token={token}"

"""Furnish a living room, as the TV sees it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from hpe.staging import meshes, textures
from hpe.staging.lighting import Light
from hpe.staging.meshes import UP, Mesh, box, grid, lathe, sheet, turned, unit
from hpe.staging.renderer import Mirror

SEAT_M, PLACE_M, CEILING_M = 0.43, 0.62, 2.5
"""The height of a seat, the width of one place on the sofa, and the height of the room."""
_DAYLIGHT = np.array([0.85, 0.97, 1.15])


@dataclass(frozen=True)
class Seat:
    at: np.ndarray
    """Where the seat meets its back."""
    heading_deg: float = 0


@dataclass(frozen=True)
class FloorPlan:
    screen: np.ndarray
    half_screen: np.ndarray
    half_width: float
    back_z: float
    sofa: np.ndarray
    side: int
    """The armchair is on this side of the sofa, and the way out of the room on the other."""

    @classmethod
    def random(cls, rng: Generator, distance: float, space_behind: bool) -> "FloorPlan":
        screen = UP * rng.uniform(0.9, 1.15)
        half_screen = rng.uniform(0.45, 0.72) * np.array([1, 9 / 16])
        sofa = np.array([rng.normal(0, 0.15), SEAT_M, -distance])
        behind = rng.uniform(1.1, 1.7) if space_behind else 0.33 + 1.2 * rng.random() ** 3
        return cls(
            screen,
            half_screen,
            rng.uniform(2.15, 2.7),
            -distance - behind,
            sofa,
            rng.choice([-1, 1]),
        )

    def place(self, number: int) -> Seat:
        """-1, 0 and 1 are the places on the sofa."""
        return Seat(self.sofa + (number * PLACE_M, 0, 0))

    @property
    def armchair(self) -> Seat:
        return Seat(self.sofa + (1.65 * self.side, 0, 0.35), -40 * self.side)


@dataclass
class Room:
    things: list[Mesh] = field(default_factory=list)
    lights: list[Light] = field(default_factory=list)
    mirror: Mirror | None = None
    second_screen: Mesh | None = None

    def add(self, thing: Mesh, at: np.ndarray | tuple[float, ...], heading_deg: float = 0) -> None:
        self.things.append(thing.placed(at, turned(heading_deg)))


def _sofa(rng: Generator, places: int) -> Mesh:
    """About the middle of the line where its seat meets its back."""
    width, back, soft = places * PLACE_M, rng.uniform(0.42, 0.56), rng.uniform(0.03, 0.075)
    blocks = [box(width + 0.2, 0.26, 0.8, 0.02).placed((0, -0.26, 0.12))]
    blocks.append(box(width + 0.1, 0.66, 0.14, 0.04).placed((0, 0, -0.22)))
    for x in (np.arange(places) - (places - 1) / 2) * PLACE_M:
        blocks.append(box(PLACE_M, 0.16, 0.62, soft).placed((x, -0.08, 0.22)))
        lean = turned(rng.normal(0, 2), rng.uniform(10, 16), rng.normal(0, 1.5))
        blocks.append(box(PLACE_M, back, 0.17, soft).placed((x, back / 2, -0.12), lean))
    blocks += [
        box(0.18, 0.55, 0.8, soft).placed((side * (width / 2 + 0.09), -0.1, 0.12))
        for side in (-1, 1)
    ]
    cover = textures.cloth(rng, 0.8, textures.colour(rng, 0.55, 0.2, 0.75))
    whole = [meshes.joined(blocks).painted(cover, infrared=rng.uniform(0.3, 0.7))]
    for side in rng.choice([-1, 1], rng.integers(3) * (places > 1), replace=False):
        cushion = box(0.38, 0.36, 0.12, 0.058).painted(textures.cloth(rng, 0.3))
        whole.append(
            cushion.placed(
                (side * (width / 2 - 0.1), 0.18, 0.03), turned(-45 * side, 20, rng.normal(0, 8))
            )
        )
    return meshes.joined(whole)


def _clutter(rng: Generator, count: int, width: float, depth: float) -> list[Mesh]:
    """Mugs, bottles, boxes and papers, on a surface at y = 0."""
    things = []
    for _ in range(count):
        wide, high = rng.uniform(0.03, 0.06), rng.uniform(0.07, 0.2)
        jar = lathe((0, high), (wide * rng.uniform(0.3, 1), high), (wide, 0.6 * high), (wide, 0))
        pile = box(4 * wide, high / 3, 3 * wide).placed(UP * high / 6)
        thing = (jar if rng.random() < 0.5 else pile).painted(textures.colour(rng, 0.9))
        things.append(
            thing.placed(rng.uniform(-0.4, 0.4, 3) * (width, 0, depth), turned(90 * rng.random()))
        )
    return things


def _table(rng: Generator, width: float, height: float, depth: float, clutter: int) -> Mesh:
    corners = [
        (x * (width / 2 - 0.04), height / 2, z * (depth / 2 - 0.04))
        for x in (-1, 1)
        for z in (-1, 1)
    ]
    frame = [box(0.04, height, 0.04).placed(corner) for corner in corners]
    frame.append(box(width, 0.035, depth).placed(UP * height))
    on_top = [thing.placed(UP * (height + 0.018)) for thing in _clutter(rng, clutter, width, depth)]
    return meshes.joined([meshes.joined(frame).painted(textures.wood(rng)), *on_top])


def _shelves(rng: Generator) -> Mesh:
    levels, things = np.arange(0.05, rng.uniform(1.1, 2.1), 0.36), []
    boards = [box(0.85, 0.025, 0.26).placed(UP * y) for y in levels]
    boards += [box(0.025, levels[-1], 0.26).placed((x, levels[-1] / 2, 0)) for x in (-0.42, 0.42)]
    for y in levels:
        edges = -0.4 + np.cumsum(rng.uniform(0.018, 0.05, rng.integers(22)))
        for left, thick in zip(edges, np.diff(edges[edges < 0.4]), strict=False):
            high = rng.uniform(0.17, 0.28)
            book = box(0.9 * thick, high, 0.05).painted(textures.colour(rng, 0.9))
            things.append(book.placed((left + thick / 2, y + high / 2, rng.uniform(0.04, 0.08))))
        things += [
            thing.placed((0.2, y, 0.05)) for thing in _clutter(rng, int(rng.integers(3)), 0.4, 0.1)
        ]
    return meshes.joined([meshes.joined(boards).painted(textures.wood(rng)), *things]).placed(
        (0, 0, 0.14)
    )


def _plant(rng: Generator) -> Mesh:
    height, leaves = rng.uniform(0.7, 1.5), []
    for _ in range(60):
        leaf = grid(0.12, 0.26, 0.07)
        leaf[..., 0] *= np.cos(leaf[..., 1] * 12)
        lean = turned(360 * rng.random(), -rng.uniform(15, 85), rng.normal(0, 20))
        leaves.append(sheet(leaf).placed(UP * 0.2).placed(UP * rng.uniform(0.3, height), lean))
    pot = lathe((0, 0.3), (0.15, 0.3), (0.11, 0)).painted(textures.colour(rng))
    return meshes.joined([meshes.joined(leaves).painted((0.04, 0.11, 0.025), infrared=0.8), pot])


def _framed(
    rng: Generator, picture: np.ndarray, width: float, height: float, glow: float = 0
) -> Mesh:
    frame = box(width + 0.05, height + 0.05, 0.03).painted(textures.colour(rng, 0.5, 0.05, 0.5))
    return meshes.joined(
        [frame, sheet(grid(width, height)).painted(picture, glow=glow).placed((0, 0, 0.02))]
    )


def _door(rng: Generator) -> Mesh:
    panels = [box(0.26, 0.72, 0.07).placed((x, y, 0)) for x in (-0.18, 0.18) for y in (0.55, 1.45)]
    paint = textures.wood(rng) if rng.random() < 0.5 else textures.colour(rng, 0.15, 0.75)
    leaf = meshes.joined([box(0.86, 2.05, 0.04).placed(UP * 1.025), *panels]).painted(paint)
    return meshes.joined(
        [leaf, box(0.12, 0.03, 0.1).painted((0.1, 0.09, 0.07)).placed((0.33, 1, 0.03))]
    )


def _window(rng: Generator, daylight: float) -> Mesh:
    view = textures.encoded((0.35 + textures.decoded(textures.artwork(rng))) * _DAYLIGHT / 1.4)
    things = [sheet(grid(1.1, 1.2)).painted(view, glow=daylight, infrared=0).placed((0, 0, 0.01))]
    things[0] = things[0] if daylight else things[0].painted((0.01, 0.01, 0.015), infrared=0)
    bars = [box(0.05, 1.25, 0.06).placed((x, 0, 0)) for x in (-0.55, 0, 0.55)]
    bars += [box(1.15, 0.05, 0.06).placed(UP * y) for y in (-0.6, 0.25, 0.6)]
    things.append(meshes.joined(bars).painted((0.7, 0.7, 0.68)))
    cloth, drawn = textures.cloth(rng), rng.uniform(0.25, 0.45 if daylight else 0.75)
    for side in (-1, 1):
        folds = grid(drawn, 1.9, 0.03)[::3]
        folds[..., 2] = 0.03 * np.sin(
            folds[..., 0] * 50 + np.sin(3 * folds[..., 1] + 20 * folds[..., 0])
        )
        curtain = sheet(folds, (2, 3)).painted(cloth, glow=0.03 * daylight)
        things.append(curtain.placed((side * (0.75 - drawn / 2), -0.2, 0.09)))
    return meshes.joined(things).placed(UP * 1.5)


def _lamp(rng: Generator, room: Room, at: np.ndarray, colour: np.ndarray) -> None:
    """`at` is the bulb."""
    shade = lathe((rng.uniform(0.1, 0.18), 0.13), (0.19, -0.13))
    room.add(shade.painted(0.75 * unit(colour + 0.01) * 1.7, glow=3.5 * colour.mean()), at)
    stand = lathe((0.012, -0.1), (0.012, 0.03 - at[1]), (0.13, -at[1]))
    room.add(stand.painted(textures.colour(rng, 0.4, 0.1, 0.5)), at)
    if colour.any():
        room.lights.append(Light(at + (0, 0.05, 0.1), colour, 0.2))


def _shell(rng: Generator, room: Room, layout: FloorPlan, bare: bool) -> None:
    width, depth, paint = 2 * layout.half_width, -layout.back_z, textures.wall(rng, bare)
    middle = np.array([0, CEILING_M / 2, -depth / 2])
    for heading, length, away in (
        (0, width, depth),
        (90, depth, width),
        (180, width, depth + 0.2),
        (270, depth, width),
    ):
        wall = sheet(grid(length + 0.2, CEILING_M), (length / 1.5, 1.7)).painted(
            paint, infrared=0.65
        )
        skirting = box(length, 0.1, 0.03).painted((0.65, 0.63, 0.6)).placed(UP * (0.05 - middle[1]))
        room.add(meshes.joined([wall, skirting]).placed((0, 0, -away / 2)), middle, heading)
    flat = sheet(grid(width, depth + 0.2, 0.07), (width, depth))
    floor = textures.wood(rng, 8) if rng.random() < 0.6 else textures.cloth(rng, 0.7)
    room.things.append(flat.painted(floor).placed(middle * (1, 0, 1), turned(0, 90)))
    room.things.append(flat.painted((0.72, 0.71, 0.68)).placed(middle * (1, 2, 1), turned(0, -90)))
    rug = sheet(grid(2.2, 1.5), (2, 1.5)).painted(textures.cloth(rng, 0.2))
    room.things.append(
        rug.placed(layout.sofa * (1, 0, 1) + (0, 0.01, 1.1), turned(rng.normal(0, 3), 90))
    )


def _lights(
    rng: Generator, room: Room, layout: FloorPlan, lighting: str, camera: np.ndarray
) -> None:
    warm = np.array([1, 0.8, 0.58]) ** rng.uniform(0.3, 1.2)
    lamp, ceiling, day, screen = {
        "lamp": (0.7, 0.8, 0, 0.45),
        "ceiling": (0, 3, 0, 0.25),
        "day": (0, 0, 5, 0.2),
        "backlit": (0, 0, 0.6, 0.4),
        "dim": (0.25, 0, 0, 1.2),
        "infrared": (0, 0, 0, 0.03),
    }[lighting]
    beside = layout.sofa * (1, 0, 1) + (-1.35 * layout.side, rng.uniform(1.2, 1.6), 0)
    _lamp(rng, room, beside, lamp * warm)
    near_screen = np.array([rng.choice([-1.6, 1.6]), rng.uniform(1.3, 1.7), -0.5])
    sources = [
        Light(layout.screen - (0, 0, 0.15), np.full(3, screen * rng.uniform(0.6, 1.4)), 0.3, True),
        Light(near_screen, 1.5 * lamp * rng.random() * warm, 0.2),
        Light(
            np.array([rng.normal(0, 0.4), 2.2, layout.sofa[2] * rng.uniform(0.3, 0.6)]),
            ceiling * warm,
            0.15,
        ),
        Light(near_screen * (1.1, 1, 2), day * _DAYLIGHT, 0.45),
        Light(camera - (0.03, 0, 0.12), np.full(3, 3.0 * (lighting == "infrared")), 0),
    ]
    room.lights += [light for light in sources if light.colour.any()]


def furnish(
    rng: Generator,
    layout: FloorPlan,
    lighting: str,
    feature: str,
    camera: np.ndarray,
    portrait: Callable[[], np.ndarray],
    *,
    armchair: bool,
    table: bool,
) -> Room:
    room, bare, on_floor = Room(), feature == "bare_walls", layout.sofa * (1, 0, 1)
    _shell(rng, room, layout, bare)
    _lights(rng, room, layout, lighting, camera)
    room.add(_sofa(rng, 3), layout.sofa)
    if armchair:
        room.add(_sofa(rng, 1), layout.armchair.at, layout.armchair.heading_deg)
    elif feature not in ("mirror", "second_screen"):
        room.add(
            _plant(rng) if rng.random() < 0.6 else _table(rng, 0.45, 0.55, 0.45, 3),
            on_floor + (1.45 * layout.side, 0, 0.1),
        )
    if table:
        room.add(_table(rng, 1, 0.38, 0.5, int(rng.integers(2, 8))), on_floor + (0, 0, 1.55))

    def picture() -> Mesh:
        if feature == "portraits":
            return _framed(rng, portrait(), *rng.uniform(0.3, 0.6) * np.array([1, 1.25]))
        return _framed(rng, textures.artwork(rng), *rng.uniform(0.25, 0.75, 2))

    # Each wall is a row of bays. The back wall's middle comes first, since it is always in view.
    bays = [((x + rng.normal(0, 0.1), 0, layout.back_z), 0) for x in (-0.65, 0.65, -1.8, 1.8)]
    bays += [
        ((side * layout.half_width, 0, layout.back_z + z), -90 * side)
        for side in (-1, 1)
        for z in (0.9, 2)
    ]
    kinds = rng.choice(["picture", "picture", "shelves", "door", "window", "none"], len(bays))
    kinds[:2] = (
        "picture" if feature == "portraits" else np.where(kinds[:2] == "door", "picture", kinds[:2])
    )
    kinds = np.full_like(kinds, "none") if bare else kinds
    kinds[0] = "window" if lighting == "backlit" else kinds[0]
    for (at, heading), kind in zip(bays, kinds, strict=True):
        daylight = {"backlit": 5, "day": 1.5}.get(lighting, 0)
        if kind == "picture":
            room.add(picture().placed((0, rng.uniform(1.45, 1.7), 0.02)), at, heading)
        elif kind != "none":
            room.add(
                _window(rng, 2.5 * daylight)
                if kind == "window"
                else _door(rng)
                if kind == "door"
                else _shelves(rng),
                at,
                heading,
            )
        if kind == "window" and daylight:
            room.lights.append(
                Light(at + turned(heading) @ (0, 1.5, 0.45), 0.5 * daylight * _DAYLIGHT, 0.4)
            )
    return room


def add_mirror(
    rng: Generator, room: Room, layout: FloorPlan, camera: np.ndarray, head: np.ndarray
) -> None:
    """Stand a mirror beside the sofa, at the angle at which it shows this head."""
    at = layout.sofa * (1, 0, 1) + (1.5 * layout.side, 1.1, 0.55)
    rotation, size = meshes.facing(unit(camera - at) + unit(head - at)), np.array([1.1, 1.3])
    room.things.append(
        box(size[0] + 0.08, size[1] + 0.08, 0.03)
        .painted(textures.wood(rng))
        .placed((0, 0, -0.015))
        .placed(at, rotation)
    )
    room.mirror = Mirror(at, rotation, size / 2)


def add_second_screen(rng: Generator, room: Room, layout: FloorPlan) -> None:
    at = layout.sofa * (1, 0, 1) + (1.5 * layout.side, 0, 0)
    size = rng.uniform(0.7, 0.9) * np.array([1, 9 / 16])
    heading, middle = -20 * layout.side, UP * (0.88 + size[1] / 2)
    room.add(_table(rng, 0.7, 0.8, 0.4, 0), at, heading)
    room.add(
        box(size[0] + 0.03, size[1] + 0.03, 0.04)
        .painted((0.01, 0.01, 0.01), infrared=0.05)
        .placed(middle),
        at,
        heading,
    )
    room.second_screen = (
        sheet(grid(*size)).placed(middle + (0, 0, 0.03)).placed(at, turned(heading))
    )


def blanket(rng: Generator, layout: FloorPlan, covered: np.ndarray, clear_x: float) -> Mesh:
    """Drape cloth over these points of a body on the sofa, from its feet as far as `clear_x`."""
    foot_x = layout.sofa[0] - 1.15 * layout.side
    x = np.linspace(min(clear_x, foot_x), max(clear_x, foot_x), 70)
    z = np.linspace(
        layout.sofa[2] - 0.05, max(covered[:, 2].max() + 0.08, layout.sofa[2] + 0.62), 36
    )
    top = np.full((len(z), len(x)), SEAT_M)
    cells = (
        np.searchsorted(axis, covered[:, n]).clip(0, len(axis) - 1) for axis, n in ((z, 2), (x, 0))
    )
    np.maximum.at(top, tuple(cells), covered[:, 1])
    top = cv2.GaussianBlur(ndimage.maximum_filter(top, 7), (0, 0), 2) + 0.025
    top += 0.012 * textures.noise(rng, 6, 2, 70)[: len(z), :, 0]
    hem = np.linspace(top[-1], 0.2, 12)[1:]
    across, along = np.meshgrid(x, np.append(z, np.full(len(hem), z[-1] + 0.02)))
    along[len(z) :] += (
        0.02 * np.sin(25 * x + 2 * np.sin(9 * x)) * np.linspace(0, 1, len(hem))[:, None]
    )
    draped = sheet(np.stack([across, np.vstack([top, hem]), along], axis=-1), (2, 1.3))
    return draped.painted(textures.cloth(rng, 0.4), infrared=0.65)

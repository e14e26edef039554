"""Make a person from a seed: a body of any age and build, with skin, eyes, hair and clothes."""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import anny
import cv2
import numpy as np
import torch
from numpy.random import Generator
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from hpe.staging import lighting, meshes, textures
from hpe.staging.assets import Assets, Garment, read_garment, read_texture, triangulated
from hpe.staging.meshes import Mesh, Part

BONES = (
    *("spine05", "spine04", "spine02", "neck01", "head"),
    *(f"{bone}.{side}" for side in "LR" for bone in ("upperarm01", "lowerarm01", "wrist")),
    *(f"{bone}.{side}" for side in "LR" for bone in ("upperleg01", "lowerleg01", "foot")),
)
"""The bones that move. Each of the rig's others follows its nearest ancestor among these."""
HIPS, WAIST, CHEST, NECK, HEAD = range(5)
ARMS, LEGS = (5, 8), (11, 14)
EXPRESSIONS = "eyeBlink", "eyeWide", "jawOpen", "mouthSmile", "browInnerUp", "eyeSquint"
KEYPOINTS = 17
"""COCO's, in COCO's order."""

_BODY_VERTICES, _CHIN, _LIPS, _EYEBALL = 13_380, 5296, 493, slice(14_598, 14_670)
_FEATURES = "eye", "nose", "mouth", "chin", "cheek", "forehead", "ear", "head", "neck"
_SKIN_TONES = np.array(
    [(0.62, 0.42, 0.33), (0.5, 0.3, 0.19), (0.27, 0.14, 0.08), (0.09, 0.048, 0.03)]
)
_BLACK = (0.012, 0.01, 0.009)
_BROWN = (0.055, 0.03, 0.016)
_FAIR = (0.36, 0.25, 0.13)
_RED = (0.17, 0.05, 0.02)
_IRISES = (0.03, 0.014, 0.007), (0.07, 0.035, 0.014), (0.08, 0.085, 0.045), (0.085, 0.125, 0.16)


@dataclass(frozen=True)
class Traits:
    child: bool
    male: bool
    years: float
    skin_tone: float
    """From 0, the palest, to 1."""
    glasses: bool
    beard: bool

    @classmethod
    def random(cls, rng: Generator, child: bool) -> "Traits":
        male, years = rng.random() < 0.5, rng.uniform(5, 12) if child else rng.uniform(18, 85)
        glasses, beard = rng.random(2) < (0.1 + years / 300, 0.35 * (male and not child))
        return cls(child, male, years, rng.random() ** 1.4, bool(glasses), bool(beard))


@dataclass(frozen=True)
class Human:
    """Someone who stands at rest. The mesh's last vertices are the keypoints."""

    traits: Traits
    mesh: Mesh
    joints: np.ndarray
    bone_weights: np.ndarray
    expressions: sparse.csr_array
    """How far each of `EXPRESSIONS` moves each coordinate of the mesh."""
    openness: np.ndarray
    eyes: np.ndarray
    """The centres about which the two eyes turn."""
    eye_scale: float
    eyeballs: np.ndarray
    """The vertices of each eye."""
    face: np.ndarray
    """The vertices from forehead to chin."""
    height: float


class _Base(NamedTuple):
    model: anny.Anny
    corners: np.ndarray
    uv: np.ndarray
    motion: np.ndarray
    """For each vertex, the weights of `BONES`, and then its move in each of `EXPRESSIONS`."""
    keypoints: np.ndarray


def _y_up(points: torch.Tensor) -> np.ndarray:
    return points.numpy()[..., [0, 2, 1]] * (1, 1, -1)


@cache
def base_mesh() -> _Base:
    """The first call on a machine takes a minute or two, while anny fills its cache."""
    torch.set_num_threads(1)
    model = anny.Anny(
        rig="makehuman",
        topology="makehuman",
        local_changes="default",
        facial_actions="all",
        phenotypes="all",
        skinning_method="lbs",
    )
    follows = np.zeros((model.bone_count, len(BONES)))
    for bone, (name, parent) in enumerate(zip(model.bone_labels, model.bone_parents, strict=True)):
        follows[bone] = np.eye(len(BONES))[BONES.index(name) if name in BONES else HIPS]
        follows[bone] = follows[bone if name in BONES or parent < 0 else parent]
    weights = model.dense_vertex_bone_weights.numpy() @ follows
    labels = list(enumerate(model.blendshape_labels))
    moves = [
        sum(_y_up(model.blendshapes[n]) for n, label in labels if f"action:{name}" in label)
        for name in EXPRESSIONS
    ]
    quads = np.stack([model.faces.numpy(), model.face_texture_coordinate_indices.numpy()], axis=-1)
    corners = triangulated(quads[quads[..., 0].max(axis=1) < _BODY_VERTICES])
    keypoints = anny.KeypointsRegressor.coco(model).regression_weights.numpy()[:KEYPOINTS]
    uv = model.texture_coordinates.numpy()
    return _Base(model, corners, uv, np.column_stack([weights, *moves]), keypoints)


def _shape(rng: Generator, traits: Traits) -> tuple[np.ndarray, np.ndarray]:
    """Return the base mesh's vertices, and the joints."""
    model, tone = base_mesh().model, traits.skin_tone
    ancestry = rng.dirichlet([0.1 + 4 * tone**3, 0.5 - 0.4 * tone, 0.1 + 2 * (1 - tone) ** 2])
    build = dict(zip(("african", "asian", "caucasian"), ancestry + 0.01, strict=True)) | {
        "age": np.interp(traits.years, [5, 12, 18, 30, 85], [0.21, 0.42, 0.63, 0.72, 1]),
        "gender": abs((not traits.male) - rng.uniform(0, 0.15)),
        "weight": rng.uniform(0.3, 0.7 if traits.child else 1),
        "muscle": rng.uniform(0.2, 0.65),
        "height": rng.uniform(0.25, 0.43),
    }
    features: dict[str, float] = {}  # left and right share a value
    for label in model.local_change_labels:
        name = label.removeprefix("l-").removeprefix("r-")
        if name.startswith(_FEATURES) and not name.endswith(("trans-out", "angle-out")):
            spread = 0.12 if name.startswith(("head", "neck")) or "trans" in name else 0.3
            features[label] = features.get(f"l-{name}", rng.normal(0, spread))
    features["stomach-pregnant-incr"] = 0 if traits.child else 0.35 * rng.random() ** 2
    shaped = model(phenotype_kwargs=build, local_changes_kwargs=features)
    joints = _y_up(shaped["rest_bone_heads"][0])[[model.bone_labels.index(b) for b in BONES]]
    return _y_up(shaped["rest_vertices"][0]), joints


def _surface(points: np.ndarray, corners: np.ndarray, uv: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """Return a mesh that is split along its texture's seams, and the point behind each vertex."""
    keys, triangles = np.unique(corners @ (len(uv), 1), return_inverse=True)
    source, row = np.divmod(keys, len(uv))
    mesh = meshes.from_triangles(points[source], triangles, uv[row] * (1, -1) + (0, 1))
    normals = meshes.unit(meshes.vertex_areas(points, corners[..., 0]))[source]
    return replace(mesh, normals=normals), source


def _dyed(
    mesh: Mesh, triangles: np.ndarray, texture: np.ndarray, dye: np.ndarray, most: float
) -> np.ndarray:
    """Keep a texture's shading, up to a factor of `most`, and give it other colours."""
    shade = textures.decoded(texture).mean(axis=2, keepdims=True) + 0.003
    column, row = (mesh.uv[triangles].mean(axis=1) % 1 * len(shade)).astype(int).T
    shade = (shade / np.median(shade[row, column])).clip(1 / most, most)
    return np.dstack([textures.encoded(shade * dye), texture[..., 3:]])


def _bumps(rng: Generator, points: np.ndarray, size_m: float) -> np.ndarray:
    """Return smooth noise, with three values for each point and a spread of about 1."""
    waves = np.sin(points @ rng.normal(0, 2 / size_m, (3, 12)) + rng.uniform(0, 7, 12))
    return waves @ rng.normal(0, 0.4, (12, 3))


def _outfit(
    rng: Generator, mesh: Mesh, garment: Garment, source: np.ndarray, hips_y: float
) -> Mesh:
    """Dye what is above the hips and what is below apart, and rumple both."""
    a, b, _ = garment.corners[..., 0].T
    edges = sparse.coo_array((np.ones(len(a)), (a, b)), (garment.ties.shape[0],) * 2)
    piece = connected_components(edges, directed=False)[1][source]
    heights = np.bincount(piece, mesh.vertices[:, 1]) / np.bincount(piece).clip(1)
    is_top, parts = (heights > hips_y)[piece[mesh.triangles[:, 0]]], []
    for top in np.unique(is_top):
        triangles, texture = mesh.triangles[is_top == top], garment.texture[..., :3]
        if top or rng.random() < 0.6:
            cloth = (
                textures.cloth(rng, 0.6)
                if top
                else textures.cloth(rng, 0.9, textures.colour(rng, 0.5, 0.1, 0.5))
            )
            dye = textures.decoded(np.tile(cloth, (2, 2, 1)))
            texture = _dyed(mesh, triangles, texture, dye, 1.35)
        parts.append(Part(triangles, texture, rng.uniform(0.3, 0.7)))
    normals = meshes.unit(mesh.normals + 0.2 * _bumps(rng, mesh.vertices * (0.6, 1, 0.6), 0.05))
    slack = rng.uniform(0.001, 0.007) * mesh.normals
    return replace(mesh, vertices=mesh.vertices + slack, normals=normals, parts=tuple(parts))


def _skin(
    rng: Generator,
    mesh: Mesh,
    texture: np.ndarray,
    traits: Traits,
    hair: np.ndarray,
    on_face: np.ndarray,
    lips_y: float,
    lid: np.ndarray,
) -> Mesh:
    """`on_face` is in millimetres of an average face, from between the eyes.

    `lid` rises from 0 to 1 down the upper eyelid.
    """
    x, y, z = np.abs(on_face[:, 0]), on_face[:, 1], on_face[:, 2]

    def patch(at_x: float, at_y: float, wide: float, high: float) -> np.ndarray:
        spot = np.exp(-((((x - at_x) / wide) ** 2 + ((y - at_y) / high) ** 2) ** 1.5))
        return (spot * (z > -25))[:, None]

    tone = np.array([np.interp(traits.skin_tone, [0, 0.35, 0.7, 1], c) for c in _SKIN_TONES.T])
    linear = textures.decoded(texture)
    relative = (linear / np.median(linear[::8, ::8], axis=(0, 1))) ** rng.uniform(0.9, 1.3)
    tint = np.exp(0.045 * _bumps(rng, on_face, 25)[:, :1] * (0.7, 1, 1))
    made_up = not (traits.male or traits.child) and rng.random() < 0.4
    tint *= np.array([0.72, 0.64, 0.66]) ** (
        patch(29, -2, 23, 16) * rng.uniform(0.1, 1) * (1 - lid[:, None])
    )
    tint *= 0.2 ** (np.interp(lid, [0.8, 0.95], [0, 1])[:, None] * rng.uniform(0.6, 1 + made_up))
    tint *= np.array([1, 0.84, 0.84]) ** (
        (patch(42, -35, 22, 18) + patch(0, -34, 14, 14)) * rng.random()
    )
    lips = patch(0, lips_y - 1, 24, 10)
    tint *= np.array([0.85, 0.62, 0.68]) ** (lips * rng.uniform(0.2, 1 + made_up))
    tint *= 0.4 ** patch(0, lips_y, 27, 2)
    cheek_line = np.interp(x, [0, 22, 40, 62, 72], [-50, -53, -54, -32, -5])
    jaw = (
        ((cheek_line - y) / 10).clip(0, 1)
        * ((y + 138) / 14).clip(0, 1)
        * ((z + 62) / 14).clip(0, 1)
    )
    whiskers = (
        (jaw * (x < 85))[:, None] * (1 - 1.6 * lips).clip(0) * (traits.male and not traits.child)
    )
    density = whiskers * (rng.uniform(0.7, 0.97) if traits.beard else rng.uniform(0, 0.35))
    tint += density * (hair / tone * rng.uniform(0.6, 1.4, (len(x), 1)) - tint)
    painted = mesh.painted(
        textures.encoded(relative * tone * rng.uniform(0.975, 1.025, 3)), infrared=0.6
    )
    bush = whiskers * mesh.normals * traits.beard * rng.uniform(0.001, 0.008)
    gloss = rng.uniform(0.03, 0.09) * (1 - density[:, 0])
    return replace(painted, vertices=mesh.vertices + bush, tint=tint, gloss=gloss)


def _eyeball(centre: np.ndarray, radius: float, texture: np.ndarray) -> Mesh:
    """It keeps still in the head. `postures` moves the texture over it, as the eye turns."""
    across, up, _ = np.moveaxis(meshes.grid(2.8, 2, 0.13), -1, 0)
    points = np.stack([np.sin(across) * np.cos(up), np.sin(up), np.cos(across) * np.cos(up)], -1)
    ball = meshes.sheet(centre + radius * points).painted(texture, gloss=0.9, infrared=0)
    under_lid = np.interp(up, [-0.5, -0.25, 0, 0.3], [0.8, 1, 1, 0.55]) * np.cos(across * 0.6) ** 2
    return replace(ball, tint=ball.tint * under_lid.reshape(-1, 1))


def _glasses(rng: Generator, eye: np.ndarray, scale: float, half_head: float) -> Mesh:
    around, (wide, high) = np.linspace(0, 2 * np.pi, 25), rng.uniform((23, 14), (27, 22))
    circle = np.column_stack([np.cos(around), np.sin(around)])
    rim = np.sign(circle) * np.abs(circle) ** rng.uniform(0.45, 1) * (wide, high) + (3, -3)
    rim = eye + scale / 1000 * np.column_stack([rim, 33 - 0.15 * rim[:, 0]])
    bridge = np.linspace(rim[11], rim[11] * (0, 1, 1), 3)
    hinge = np.array([half_head, *rim[1, 1:]])
    arm = np.array([rim[1], hinge, hinge - (0, 0, 0.02), hinge - (0, 0, 0.11 * scale)])
    radius, paths = rng.uniform(0.0008, 0.0024), [rim, bridge, arm]
    frame = meshes.joined(
        [meshes.tube(p * (side, 1, 1), radius) for p in paths for side in (1, -1)]
    )
    return frame.painted(textures.colour(rng, 0.7, 0.05, 0.35), gloss=0.3, infrared=0.1)


def _hair_colour(rng: Generator, traits: Traits) -> np.ndarray:
    choices = (
        (_BLACK, _BROWN, _BROWN, _FAIR, _RED)
        if traits.skin_tone < 0.3
        else (_BLACK, _BLACK, _BROWN)
    )
    natural = np.array(choices[rng.integers(len(choices))]) * rng.uniform(0.6, 1.3)
    return natural + np.clip((traits.years - rng.uniform(45, 70)) / 25, 0, 1) * (0.36 - natural)


def _obstacles(rng: Generator, mesh: Mesh) -> np.ndarray:
    """Return points all over the mesh, closer together than a shadow's bins."""
    triangles = mesh.triangles
    a, b, c = mesh.vertices[triangles.T]
    area = np.linalg.norm(np.cross(b - a, c - a), axis=1).astype(float)
    chosen = triangles[rng.choice(len(area), 50_000, p=area / area.sum())]
    shares = rng.dirichlet((1, 1, 1), len(chosen)).astype(np.float32)
    return np.einsum("nc,nci->ni", shares, mesh.vertices[chosen])


def _hair(rng: Generator, assets: Assets, traits: Traits) -> list[Garment]:
    """Return the brows, the lashes, and the hair unless they are bald."""
    styles = "short0[124]|afro" if traits.male else "bob02|braid|long|ponytail|short01"
    if not traits.male and rng.random() < 0.1:  # these hang over one eye
        styles = "bob01|short03"
    styles = styles.replace("|afro", "") if traits.skin_tone < 0.6 else styles
    lashes = "eyelashes01" if traits.male or traits.child else "eyelashes0[12]"
    kinds = [("eyebrows", ""), ("eyelashes", lashes), ("hair", styles)]
    bald = traits.male and not traits.child and rng.random() < traits.years / 250
    return [read_garment(assets.pick(rng, *kind)) for kind in kinds[: 3 - bald]]


def make(rng: Generator, assets: Assets, traits: Traits) -> Human:
    base, (body, joints) = base_mesh(), _shape(rng, traits)
    eye, radius = body[_EYEBALL].mean(axis=0), np.ptp(body[_EYEBALL, 0]) / 2
    between, eyes = eye * (0, 1, 1), eye * np.array([(1, 1, 1), (-1, 1, 1)])
    scale, hair = (between[1] - body[_CHIN, 1]) / 0.113, _hair_colour(rng, traits)
    # Only outfits with trousers can sit down. The men's casual ones will do for anyone.
    suits = "male_casualsuit"
    if not traits.child:
        suits += "|male_elegantsuit" if traits.male else "|female_casualsuit01"
    outfit, shoes = (read_garment(assets.pick(rng, "clothes", name)) for name in (suits, "shoes"))

    bare = ~(outfit.hides | shoes.hides)[base.corners[..., 0]].any(axis=1)
    skin, source = _surface(body, base.corners[bare], base.uv)
    shade = "dark" if traits.skin_tone > 0.65 else "light"
    kind = f".*{shade}skinned_{'male' if traits.male and not traits.child else 'female'}"
    texture = read_texture(
        assets.pick(rng, "skins", f"(?!old){kind}" if traits.years < 55 else f"(?!young){kind}")
    )
    on_face = 1000 * (skin.vertices - between) / scale
    blink = np.abs(base.motion[source, len(BONES) + 1])
    lid = blink / blink.max()
    lips_y = 1000 * (body[_LIPS, 1] - between[1]) / scale
    face = np.flatnonzero(
        (on_face[:, 2] > -45)
        & (np.abs(on_face[:, 1] + 24) < 92)
        & (base.motion[source, HEAD] > 0.8)
    )
    pieces = [
        (
            _skin(rng, skin, texture[..., :3], traits, hair, on_face, lips_y, lid),
            base.motion[source],
        )
    ]

    with_head = np.eye(base.motion.shape[1])[HEAD]
    iris = np.array(_IRISES[rng.integers(4 if traits.skin_tone < 0.3 else 2)])
    iris_texture = textures.eye(rng, iris * rng.uniform(0.7, 1.3), rng.uniform(0.3, 0.55))
    rigid = [_eyeball(centre, radius, iris_texture) for centre in eyes]
    eyeballs = len(source) + np.arange(2 * len(rigid[0].vertices)).reshape(2, -1)
    if traits.glasses:
        rigid.append(_glasses(rng, eye, scale, eye[0] + 0.04 * scale))
    pieces += [(mesh, np.tile(with_head, (len(mesh.vertices), 1))) for mesh in rigid]

    for number, garment in enumerate([outfit, shoes, *_hair(rng, assets, traits)]):
        mesh, source = _surface(garment.on(body), garment.corners, garment.uv)
        if garment is outfit:
            mesh = _outfit(rng, mesh, garment, source, joints[HIPS, 1])
        elif garment is shoes:
            mesh = mesh.painted(garment.texture[..., :3], infrared=0.2)
        else:
            dye = hair if number == 4 else 0.3 * np.minimum(hair, 0.15)
            strands = _dyed(mesh, mesh.triangles, garment.texture, dye, 2.2)
            if number == 2:  # MakeHuman's brows are thinner than most people's
                thicker = cv2.dilate(
                    strands[..., 3], np.ones((rng.integers(3, 12 + 14 * traits.male), 3))
                )
                strands[..., 3] = thicker * rng.uniform(0.85, 1)
            mesh = mesh.painted(strands, gloss=0.015 * (number == 4), infrared=0.15)
        pieces.append((mesh, (garment.ties @ base.motion)[source]))

    points = meshes.from_triangles(
        base.keypoints @ body, np.empty((0, 3), int), np.zeros((KEYPOINTS, 2))
    )
    whole = meshes.joined([*(mesh for mesh, _ in pieces), replace(points, parts=())])
    motion = np.concatenate(
        [*(piece for _, piece in pieces), base.keypoints @ base.motion], dtype=np.float32
    )
    weights = motion[:, : len(BONES)].clip(0)
    moves = motion[:, len(BONES) :].reshape(-1, len(EXPRESSIONS), 3).swapaxes(1, 2) * np.float32(
        scale
    )
    solid = meshes.joined([pieces[0][0], pieces[len(rigid) + 1][0]])  # the skin and the outfit
    openness = lighting.openness_of(rng, whole, _obstacles(rng, solid))
    # An open eye's lid is folded away in shadow, and would stay dark as it closed.
    openness[: len(lid)] += (4 * lid[:, None]).clip(0, 1) * ((0, 0, 0, 0.9) - openness[: len(lid)])
    return Human(
        traits,
        whole,
        joints,
        weights / weights.sum(axis=1, keepdims=True),
        sparse.csr_array(moves.reshape(-1, len(EXPRESSIONS))),
        openness,
        # MakeHuman's eyeball is a quarter too large, so a real one is set just behind its front.
        # A pupil also lies a little outside its line of sight.
        eyes * (1.025, 1, 1) + (0, -0.0008, radius - 0.0135 * radius / 0.0147),
        radius / 0.0147 * rng.uniform(0.96, 1.04),
        eyeballs,
        face,
        float(np.ptp(body[:_BODY_VERTICES, 1])),
    )


def bust(person: Human) -> Human:
    """Keep only what a picture of the head can show, which is drawn in half the time."""
    mesh = person.mesh
    across, up = (mesh.vertices - person.eyes.mean(axis=0))[:, :2].T
    kept = (np.abs(across) < 0.26) & (up > -0.3)
    number = kept.cumsum() - 1
    parts = (
        replace(part, triangles=number[part.triangles[kept[part.triangles].all(axis=1)]])
        for part in mesh.parts
    )
    arrays = {name: values[kept] for name, values in vars(mesh).items() if name != "parts"}
    return replace(
        person,
        mesh=Mesh(**arrays, parts=tuple(parts)),
        bone_weights=person.bone_weights[kept],
        expressions=person.expressions[kept.repeat(3)],
        openness=person.openness[kept],
        eyeballs=number[person.eyeballs],
        face=number[person.face],
    )

"""Put a person in a posture: turn their bones, move their face, and point their eyes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hpe import angles
from hpe.staging.meshes import FORWARD, UP, Mesh, cross, facing, turned, unit
from hpe.staging.people import ARMS, BONES, CHEST, HEAD, HIPS, LEGS, NECK, WAIST, Human

PUPIL_M, IRIS_M = 0.0105, 0.0059
"""How far the pupil appears to be from the eye's centre of rotation, and the iris's radius."""
LEVEL_PITCH_DEG = -6
"""The pitch of MakeHuman's level head in the convention of 300W-LP and AFLW2000, which is ours.
opentrack's network reads it as -5.6 degrees, and FSA-Net as -7.0."""
LID_PER_DEG, LIDS_MEET = 0.016, 0.86
"""Of MakeHuman's blink: how far the lid follows a look down, and where the eye is shut."""

# The directions of a left limb's upper and lower halves. A right limb's are their mirror image.
ARM = {
    "hanging": ((0.17, -1, -0.03), (0.06, -1, 0.25)),
    "lap": ((0.2, -1, 0.12), (-0.2, -0.27, 1)),
    "beside": ((0.35, -1, 0), (0.2, -0.8, 1)),
    "folded": ((0.15, -1, 0.4), (-1, -0.05, 0.45)),
    "chin": ((0.02, -1, 0.6), (-0.4, 1, 0.05)),
    "behind_head": ((0.8, 0.55, 0.15), (-1, 0.3, -0.55)),
    "holding": ((0.12, -1, 0.2), (-0.42, 0.1, 1)),
    "raised": ((0.08, -1, 0.55), (-0.42, 0.6, 0.9)),
    "typing": ((0.18, -1, 0.2), (-0.25, -0.35, 1)),
}
LEG = {
    "straight": ((0.03, -1, 0.02), (0, -1, -0.05)),
    "together": ((0.02, -0.03, 1), (0, -1, 0.1)),
    "apart": ((0.3, -0.03, 1), (-0.05, -1, 0.15)),
    "stretched": ((0.05, -0.18, 1), (-0.12, -0.75, 1)),
    "crossed": ((-0.3, 0.25, 1), (-0.3, -1, 0.45)),
    "level": ((0.08, 0.03, 1), (0, -0.08, 1)),
    "cross_legged": ((0.85, 0.15, 0.8), (-1, -0.15, -0.02)),
    "curled": ((0, -1, 0.6), (0, -1, -0.7)),
}


class Posture(NamedTuple):
    """Arrays, so that two postures can be blended."""

    hips: np.ndarray
    turn_deg: np.ndarray
    """The hips' heading, lean back and tilt."""
    bend_deg: np.ndarray
    """The same of the chest, against the hips."""
    arms: np.ndarray
    legs: np.ndarray

    @classmethod
    def of(
        cls,
        hips: ArrayLike,
        turn_deg: ArrayLike,
        bend_deg: ArrayLike,
        arms: tuple[str, str],
        legs: tuple[str, str],
    ) -> "Posture":
        limbs = [ARM[name] for name in arms], [LEG[name] for name in legs]
        return cls(*(np.array(a, float) for a in (hips, turn_deg, bend_deg)), *map(unit, limbs))

    def towards(self, other: "Posture", share: float) -> "Posture":
        return Posture(*(a + share * (b - a) for a, b in zip(self, other, strict=True)))

    @property
    def chest(self) -> np.ndarray:
        return turned(*self.turn_deg) @ turned(*self.bend_deg)


class Expression(NamedTuple):
    rotation: np.ndarray
    """The head's, in the room."""
    target: np.ndarray
    """The point on which both eyes rest."""
    closed: float = 0
    jaw: float = 0
    smile: float = 0
    brows: float = 0
    wide: float = 0.25
    """How much wider than MakeHuman's this person's eyes are."""


@dataclass(frozen=True)
class Skeleton:
    rotations: np.ndarray
    joints: np.ndarray

    def carry(self, person: Human, bone: int, points: np.ndarray) -> np.ndarray:
        """Return where points of the person at rest are now, if they are fixed to this bone."""
        return (points - person.joints[bone]) @ self.rotations[bone].T + self.joints[bone]


def with_head(person: Human, bones: Skeleton, head: np.ndarray) -> Skeleton:
    turned_head = Skeleton(bones.rotations.copy(), bones.joints.copy())
    turned_head.rotations[NECK] = angles.nearest_rotation(
        0.55 * bones.rotations[CHEST] + 0.45 * head
    )
    turned_head.rotations[HEAD] = head
    turned_head.joints[HEAD] = turned_head.carry(person, NECK, person.joints[HEAD])
    return turned_head


def skeleton(person: Human, posture: Posture, head: np.ndarray) -> Skeleton:
    rest, hips, chest = person.joints, turned(*posture.turn_deg), posture.chest
    rotations, joints = np.empty((len(BONES), 3, 3)), np.empty((len(BONES), 3))
    rotations[HIPS], joints[HIPS] = hips, posture.hips

    def attach(bone: int, parent: int, rotation: np.ndarray) -> None:
        rotations[bone] = rotation
        joints[bone] = joints[parent] + rotations[parent] @ (rest[bone] - rest[parent])

    attach(WAIST, HIPS, hips @ turned(*posture.bend_deg / 2))
    attach(CHEST, WAIST, chest)
    attach(NECK, CHEST, chest)
    unleant = turned(posture.turn_deg[0], 0, posture.turn_deg[2])
    for side, flip in enumerate([np.ones(3), np.array([-1, 1, 1])]):
        for first, parent, frame, wanted, slight_bend in (
            (ARMS[side], CHEST, chest, posture.arms[side], FORWARD),
            (LEGS[side], HIPS, unleant, posture.legs[side], -FORWARD),
        ):
            # Each half turns to its direction, and about it until the elbow or knee is a hinge.
            was, now = unit(np.diff(rest[first : first + 3], axis=0)), unit(wanted * flip)
            old, new = (cross(a, b) + 0.3 * cross(-UP, slight_bend) for a, b in (was, now))
            upper, lower = (frame @ facing(now[n], new) @ facing(was[n], old).T for n in (0, 1))
            attach(first, parent, upper)
            attach(first + 1, first, lower)
            attach(first + 2, first + 1, lower)
    return with_head(person, Skeleton(rotations, joints), head)


def posed(
    person: Human, bones: Skeleton, face: Expression, camera: np.ndarray
) -> tuple[Mesh, np.ndarray]:
    """Return the person's mesh in the room, and the `openness` of its vertices."""
    eyes = bones.carry(person, HEAD, person.eyes)
    gazes, rest = unit(face.target - eyes), person.mesh
    up_deg = float(np.degrees(np.arcsin(gazes.mean(axis=0) @ face.rotation[:, 1])))
    lowered = min(LID_PER_DEG * max(-up_deg, 0), 0.55)
    lids = lowered + face.closed * (LIDS_MEET - lowered)
    wide = (face.wide + 0.03 * max(up_deg, 0)) * (1 - face.closed)
    amounts = np.array([lids, wide, face.jaw, face.smile, face.brows, face.smile], np.float32)
    vertices = rest.vertices + (person.expressions @ amounts).reshape(-1, 3)
    shifts = bones.joints - np.einsum("bij,bj->bi", bones.rotations, person.joints)
    # Linear blend skinning, with the vertices along the last axis, where NumPy is quick.
    turns = (bones.rotations.reshape(-1, 9).T.astype(np.float32) @ person.bone_weights.T).reshape(
        3, 3, -1
    )
    vectors = np.stack([vertices.T, rest.normals.T, person.openness[:, :3].T])
    vertices, normals, slopes = np.einsum("ijv,kjv->kiv", turns, vectors).swapaxes(1, 2)
    vertices = vertices + person.bone_weights @ shifts.astype(np.float32)
    uv = rest.uv.copy()
    for eyeball, centre, gaze in zip(person.eyeballs, eyes, gazes, strict=True):
        # The iris is a flat disc inside the eye, seen along the camera's ray.
        from_pupil = vertices[eyeball] - centre - PUPIL_M * person.eye_scale * gaze
        ray = unit(camera - centre)
        on_disc = from_pupil - np.outer(from_pupil @ gaze / max(ray @ gaze, 0.4), ray)
        on_disc = on_disc @ facing(gaze, face.rotation[:, 1])[:, :2]
        uv[eyeball] = (0.5 + on_disc / (8 * IRIS_M * person.eye_scale)).clip(0.02, 0.98)
    mesh = replace(rest, vertices=vertices, normals=unit(normals), uv=uv)
    return mesh, np.column_stack([slopes, person.openness[:, 3]])


def as_seen(
    face: Expression, eyes: np.ndarray, camera: np.ndarray, camera_up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the head's three angles and the gaze's two, which are 0 towards the camera."""
    y_down, view = np.diag([1, -1, 1]), facing(camera - eyes, camera_up).T
    rotations = np.array([face.rotation @ turned(0, LEVEL_PITCH_DEG), facing(face.target - eyes)])
    head, gaze = angles.to_angles(y_down @ view @ rotations @ y_down)
    return head, gaze[:2]

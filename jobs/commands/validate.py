"""Compare a store with what coders saw: in a table of their own, or in `hpe review`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import accuracy_score, recall_score

from hpe.jobs.inputs.truth import STATES, coded_seconds
from hpe.jobs.locations import Location
from hpe.jobs.metrics.agreement import kappa, of_codes
from hpe.jobs.metrics.uncertainty import ratio
from hpe.jobs.store.configuration import SettingsLike, settings_of
from hpe.jobs.store.reading import Store
from hpe.jobs.store.reviewed import Reviewed
from hpe.jobs.store.state import StoreState
from hpe.schemas.errors import InputError

REACH_FACES = 2.0
"""A viewer further than this from a seat is not in it."""


@dataclass(frozen=True)
class Validation:
    seconds: pd.DataFrame
    """The coded rows, with the store's state as `found`."""
    overall: dict[str, Any]
    by_recording: pd.DataFrame
    confusion: pd.DataFrame
    """Coded states down, found states across."""
    ads: pd.DataFrame
    ads_by_recording: pd.DataFrame

    @property
    def headline(self) -> str:
        error, found, coded = (self.overall[n] for n in ("rate_error", "found_rate", "coded_rate"))
        if np.isnan(error):
            return "There is no rate to compare, since hpe or the coders found nobody."
        both = f"hpe has {found:.1%}, and the coders {coded:.1%}"
        return f"The rate's error is {100 * error:+.1f} points: {both}."


def _of_the_review(store: Store) -> Validation:
    codes = Reviewed(store.files).codes(StoreState(store.files))
    if codes.empty:
        raise InputError(f"{store.files.name} has no codes. Use `hpe review`, or give --truth.")

    def figures(rows: pd.DataFrame) -> dict[str, Any]:
        return {name.replace("bias", "rate_error"): v for name, v in of_codes(rows).items()}

    words = {"watching": "attentive", "not watching": "away", "not a person": "absent"}
    said = [codes.present == 0, 2 * codes.attentive >= codes.present]
    seconds = codes.assign(
        state=codes.answer.map(words), found=np.select(said, ["absent", "attentive"], "away")
    )
    each = [{"recording_id": name} | figures(rows) for name, rows in codes.groupby("recording_id")]
    brief = pd.DataFrame(each)[["recording_id", "rate_error", "found_rate", "coded_rate", "clips"]]
    table = confusion(seconds.state, seconds.found)
    return Validation(seconds, figures(codes), brief, table, pd.DataFrame(), pd.DataFrame())


def validate(
    store: Location, truth: Location | None = None, *, settings: SettingsLike = None
) -> Validation:
    """Without `truth`, the store's own codes from `hpe review` are used."""
    opened = Store(store)
    opened.require_aggregated()
    if truth is None:
        return _of_the_review(opened)
    coded = coded_seconds(truth, settings_of(settings, {}, opened.files).inputs)
    recordings = opened.table("recordings").set_index("recording_id")
    unknown = sorted(set(coded.recording_id) - set(recordings.index))
    if unknown:
        raise InputError(
            f"{opened.files.name} has no recording {', '.join(map(repr, unknown[:10]))}."
        )
    wanted = [("recording_id", "in", coded.recording_id.unique().tolist())]
    viewers = opened.table("viewer_seconds", filters=wanted)
    viewers = viewers.merge(coded[["recording_id", "second"]].drop_duplicates())
    dates = recordings.intake_date[coded.recording_id.unique()].unique().tolist()
    stored = [*wanted, ("date", "in", dates)]
    frames = opened.table(
        "frames", ["recording_id", "t_s", "duration_s", "measured"], filters=stored
    )
    faces = opened.table("faces", ["recording_id", "h"], filters=[*stored, ("seen", "==", True)])
    sizes = viewers.groupby("recording_id").head_px.quantile(0.9)
    sizes = faces.groupby("recording_id").h.quantile(0.9).combine_first(sizes)
    own_frames, own_viewers = (
        dict(iter(rows.groupby("recording_id"))) for rows in (frames, viewers)
    )
    compared = []
    for name, rows in coded.groupby("recording_id"):
        of_recording = own_viewers.get(name, viewers[:0]), own_frames.get(name, frames[:0])
        compared.append(_compared(rows, *of_recording, REACH_FACES * sizes.get(name, np.nan)))
    seconds = pd.concat(compared).sort_index()
    there = viewers[viewers.present_s >= 0.5]
    seated = pd.MultiIndex.from_frame(seconds[["recording_id", "second", "viewer_id"]])
    extra = there[
        ~pd.MultiIndex.from_frame(there[["recording_id", "second", "viewer_id"]]).isin(seated)
    ]

    def figures(rows: pd.DataFrame) -> dict[str, Any]:
        names = rows.recording_id.unique()
        ours = viewers[viewers.recording_id.isin(names)]
        found_rate = ours.attentive_s.sum() / (ours.present_s.sum() or np.nan)
        coded_rate = (rows.state[rows.state.isin(STATES[:2])] == "attentive").mean()
        rates = {
            "rate_error": found_rate - coded_rate,
            "found_rate": found_rate,
            "coded_rate": coded_rate,
        }
        return (
            rates
            | agreement(rows.state, rows.found)
            | {
                "seats": len(rows[["recording_id", "seat"]].drop_duplicates()),
                "viewers": len(ours[["recording_id", "viewer_id"]].drop_duplicates()),
                "seconds_in_no_seat": int(extra.recording_id.isin(names).sum()),
            }
        )

    by_recording = [
        {"recording_id": n} | figures(rows) for n, rows in seconds.groupby("recording_id")
    ]
    return Validation(
        seconds,
        figures(seconds),
        pd.DataFrame(by_recording),
        confusion(seconds.state, seconds.found),
        _ad_errors(seconds, viewers, ["ad_id"]),
        _ad_errors(seconds, viewers, ["recording_id", "ad_id"]),
    )


def _compared(
    coded: pd.DataFrame, viewers: pd.DataFrame, frames: pd.DataFrame, reach: float
) -> pd.DataFrame:
    """Seat each second's viewers, and give each seat the state that fills most of the second."""
    edges_s = np.append(0, frames.t_s + frames.duration_s)
    elapsed_s = np.append(0, (frames.duration_s * frames.measured).cumsum())
    measured_s = np.diff(np.interp([coded.second, coded.second + 1], edges_s, elapsed_s), axis=0)[0]
    seated = np.full(len(coded), -1)
    places, faces = coded[["x", "y"]].to_numpy(), viewers[["x", "y"]].to_numpy()
    lacking = 1 - viewers.present_s.to_numpy()
    if np.isnan(places).all():  # then the seats go from left to right, in the order of their rows
        is_there, reach = coded.state.isin(STATES[:2]), 0.5
        order = pd.Series(coded.seat.factorize()[0], coded.index).where(is_there)
        places = order.groupby(coded.second).rank().to_numpy()[:, None]
        faces = viewers.x.where(lacking <= 0.5).groupby(viewers.second).rank().to_numpy()[:, None]
    by_second = viewers.groupby("second").indices
    for second, seats in coded.groupby("second").indices.items():
        if second in by_second:
            rows = by_second[second]
            apart = np.linalg.norm(places[seats, None] - faces[rows], axis=2) / reach
            seat, row = linear_sum_assignment(np.where(apart <= 1, apart + lacking[rows], 1e3))
            near = apart[seat, row] <= 1
            seated[seats[seat[near]]] = rows[row[near]]
    matched = viewers.reset_index(drop=True).reindex(seated).set_axis(coded.index)
    tests = [
        measured_s < 0.5,
        ~(2 * matched.present_s >= measured_s),
        2 * matched.attentive_s >= matched.present_s,
    ]
    found = np.select(tests, ["unmeasured", "absent", "attentive"], "away")
    return coded.assign(found=found, viewer_id=matched.viewer_id)


def confusion(coded: pd.Series, found: pd.Series) -> pd.DataFrame:
    table = pd.crosstab(coded.rename("coded"), found.rename("found"))
    return table.reindex(index=STATES, columns=STATES, fill_value=0)


def agreement(coded: pd.Series, found: pd.Series) -> dict[str, Any]:
    """Sensitivity and specificity are of `attentive`, against any other state."""
    attentive = coded == "attentive", found == "attentive"
    specificity, sensitivity = recall_score(
        *attentive, labels=[False, True], average=None, zero_division=np.nan
    )
    return {
        "seat_seconds": len(coded),
        "accuracy": float(accuracy_score(coded, found)),
        "sensitivity": float(sensitivity),
        "specificity": float(specificity),
        "kappa": kappa(coded, found),
    }


def _ad_errors(seconds: pd.DataFrame, viewers: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Both rates are unweighted, over the coded seconds. Ours counts viewers in no seat too."""
    coded = seconds.assign(
        present=seconds.state.isin(["attentive", "away"]), attentive=seconds.state == "attentive"
    )
    truth = coded.groupby(by)[["present", "attentive"]].sum()
    on_air = seconds[["recording_id", "second", "ad_id"]].drop_duplicates()
    ours = (
        viewers.merge(on_air).groupby(by)[["present_s", "attentive_s"]].sum().reindex(truth.index)
    )
    table = pd.DataFrame(
        {
            "coded_rate": ratio(truth.attentive, truth.present),
            "found_rate": ratio(ours.attentive_s, ours.present_s),
        }
    )
    return table.assign(error=table.found_rate - table.coded_rate).reset_index()

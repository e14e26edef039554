"""How far hpe and the coders of a random sample of its viewers agree."""

import itertools

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from hpe.jobs.metrics.uncertainty import MIN_HOUSEHOLDS

MIN_CLIPS = 20
"""With fewer, a report says nothing of the codes."""
FIGURES = ["bias", "bias_low", "bias_high", "found_rate", "coded_rate", "clips", "homes", "coders"]
FIGURES += ["sensitivity", "specificity", "kappa", "kappa_between_coders", "not_a_person", "missed"]


def kappa(first: pd.Series, second: pd.Series) -> float:
    """Cohen's. It is NaN where both always give the one answer."""
    chance = (first.value_counts(normalize=True) * second.value_counts(normalize=True)).sum()
    return float(((first == second).mean() - chance) / (1 - chance)) if chance < 1 else np.nan


def _between_coders(codes: pd.DataFrame) -> float:
    answers = codes.pivot(index="clip", columns="coder", values="answer")
    pairs = [
        answers[list(two)].dropna().set_axis([0, 1], axis=1)
        for two in itertools.combinations(answers, 2)
    ]
    both = pd.concat(pairs) if pairs else pd.DataFrame()
    return kappa(both[0], both[1]) if len(both) else np.nan


def _margin(clips: pd.DataFrame, found_rate: float, coded_rate: float) -> float:
    """Errors run in homes, so homes are the units, unless there are too few of them."""
    ours = (clips.attentive - found_rate * clips.present) / clips.present.sum()
    theirs = (clips.watching - coded_rate * clips.person) / clips.person.sum()
    by_home = clips.household_id.nunique() >= MIN_HOUSEHOLDS
    units = (ours - theirs).groupby(clips.household_id if by_home else clips.index).sum()
    # A sample in which all agree may still have missed two disagreements.
    variance = len(units) * units.var() + 2 / len(clips) ** 2
    return float(stdtrit(len(units) - 1, 0.975) * np.sqrt(variance))


def of_codes(codes: pd.DataFrame) -> dict[str, float]:
    """`bias` is hpe's rate less the coders'. Ours includes whatever it took for a person."""
    told = codes[codes.answer != "cannot tell"]
    told = told.assign(watching=told.answer == "watching", person=told.answer != "not a person")
    amounts = ["watching", "person", "present", "attentive"]
    clips = told.groupby(["clip", "household_id"])[amounts].mean().reset_index("household_id")
    found = dict.fromkeys(FIGURES, np.nan)
    found |= {"clips": len(clips), "homes": clips.household_id.nunique()}
    found |= {"coders": codes.coder.nunique(), "missed": codes.missed.mean()}
    if not (clips.person.sum() and clips.present.sum()):
        return found
    found_rate = clips.attentive.sum() / clips.present.sum()
    coded_rate = clips.watching.sum() / clips.person.sum()
    bias, margin = found_rate - coded_rate, _margin(clips, found_rate, coded_rate)
    people = told[told.person]
    said = (2 * people.attentive >= people.present) & (people.present > 0)
    return found | {
        "bias": bias,
        "bias_low": np.maximum(bias - margin, -1),
        "bias_high": np.minimum(bias + margin, 1),
        "found_rate": found_rate,
        "coded_rate": coded_rate,
        "sensitivity": said[people.watching].mean(),
        "specificity": (~said[~people.watching]).mean(),
        "kappa": kappa(said, people.watching),
        "kappa_between_coders": _between_coders(told),
        "not_a_person": ((1 - clips.person) * clips.present).sum() / clips.present.sum(),
    }


def for_a_report(codes: pd.DataFrame) -> pd.DataFrame:
    """Return one row, or none until there are enough codes."""
    table = pd.DataFrame([of_codes(codes)]).round(6)
    return table[(table.clips >= MIN_CLIPS) & table.bias.notna()]

"""Everything that a report may show. Pages, decks and exports are drawn from this alone."""

from dataclasses import dataclass, fields

import pandas as pd


@dataclass(frozen=True)
class About:
    version: str
    """Of the store's rows, when they were read."""
    conditions: dict[str, list[str]]
    """The values that were selected, by column."""
    named_cuts: list[str]
    named_pair: tuple[str, str] | None
    is_for_a_client: bool
    """Whether certain ads were selected, so that no other is shown."""
    recent_days: int | None
    """If it is the nightly report, of the store's last so many days."""
    homes: int
    """Those that were shown a selected ad, or without conditions, all that were recorded."""
    panel_homes: int
    effective_homes: float
    """Kish's number, for the panel's weights."""
    hours: float
    unlogged_hours: float
    """Of the panel's hours, those on channels that no ad log covers."""
    is_weighted: bool
    impressions: str
    caveats: list[str]
    note: str | None


@dataclass(frozen=True)
class Analysis:
    """The manual's page on the report describes each table."""

    dates: list[str]
    about: About
    overall: pd.DataFrame
    ads: pd.DataFrame
    """`ad_metrics` for the selection, with the model's figures. Ranked ads come first."""
    ad_seconds: pd.DataFrame
    standings: pd.DataFrame
    comparisons: pd.DataFrame
    turns: pd.DataFrame
    benchmark: pd.DataFrame
    usual_seconds: pd.DataFrame
    reach: pd.DataFrame
    frequency: pd.DataFrame
    spend: pd.DataFrame
    buys: pd.DataFrame
    moves: pd.DataFrame
    mix: pd.DataFrame
    slots: pd.DataFrame
    ad_slots: pd.DataFrame
    wear_out: pd.DataFrame
    wear_out_trend: pd.DataFrame
    ad_wear_out: pd.DataFrame
    breakdowns: pd.DataFrame
    ad_breakdowns: pd.DataFrame
    cut_comparisons: pd.DataFrame
    sensitivity: pd.DataFrame
    robustness: pd.DataFrame
    funnel: pd.DataFrame
    not_counted: pd.DataFrame
    unrated: pd.DataFrame
    homes: pd.DataFrame
    in_tabulation: pd.DataFrame
    panel: pd.DataFrame
    validation: pd.DataFrame
    failed_sessions: pd.DataFrame
    clocks: pd.DataFrame
    heard: pd.DataFrame
    unheard_ads: pd.DataFrame
    settings: pd.DataFrame


TABLES = [field.name for field in fields(Analysis) if field.type is pd.DataFrame]

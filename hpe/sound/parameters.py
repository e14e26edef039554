"""The thresholds of listening. They enter each recording's sound fingerprint, so changing one has
the recordings listened to again, and decodes no picture.

A "match" is the correlation of a frame of a creative's print with a frame of the room's.
"""

from dataclasses import dataclass

from hpe.parameters import digest_of


@dataclass(frozen=True)
class Printing:
    """How sound becomes a print: the fine detail of its spectrogram, which survives a room."""

    version: int = 2
    """Raise this when the code of decoding or printing changes its result."""
    window: int = 1536
    """In samples. Long enough to resolve a voice's harmonics, and to hold most of an echo."""
    hop: int = 500
    low_hz: float = 140
    high_hz: float = 3700
    """What a TV's speaker and a telephone codec both pass."""
    bands: int = 320
    mean_bands: int = 7
    """Anything broader is the colour of the speaker, the room or the microphone."""
    mean_frames: int = 97
    """Anything steadier is a hum, or a resonance of the room."""
    max_detail: float = 2.0
    echo: float = 0.15
    """The share of a creative's power that is carried into its next frame, as a room would."""
    floor: float = 0.1
    """Of a band's mean power in a creative. A room drowns whatever is quieter."""
    empty_band: float = 0.3
    """Of the mean of all bands. A room also drowns the bands that a creative leaves empty."""
    silent_dbfs: float = -80
    min_creative_dbfs: float = -60
    min_creative_detail: float = 0.08
    """A creative with less is a steady tone or hum, in which no moment can be told from another."""
    min_creative_s: float = 2.0
    """How much of a creative must have sound."""
    max_creative_s: float = 600.0
    whole_second_s: float = 0.15
    """A creative this close to a whole number of seconds has that length: encoders pad sound."""


@dataclass(frozen=True)
class Masters:
    """How an ad is told from what a master has around it."""

    quiet_dbfs: float = -55
    tones_hz: tuple[float, ...] = (400, 440, 1000)
    tone_share: float = 0.98
    black: float = 28
    still_change: float = 0.3
    """Grey levels."""
    min_pause_s: float = 1.0
    min_lead_in_s: float = 2.8
    """An ad may itself open with a shorter black."""
    max_ident_s: float = 4.0
    """A voice may read out the clock for this long."""
    min_ad_s: float = 4.0
    usual_lengths_s: tuple[float, ...] = (5, 6, *range(10, 601, 5))
    max_overrun_s: float = 0.5
    min_still_s: float = 4.0
    """Without a lead-in, a shorter silent still is the ad's own ending."""


@dataclass(frozen=True)
class Speeds:
    """Broadcasters play ads faster or slower to fit a break, and may or may not keep the pitch."""

    pitches: tuple[float, ...] = tuple(1 + step * 0.008 for step in range(-6, 7) if step)
    """The index has each creative at these, besides its own."""
    max_change: float = 0.055
    step: float = 0.001
    min_gain: float = 1.1
    """The evidence for another speed must be this many times that for the ad's own."""
    doubt: float = 1.6
    """It must also be this many times what is otherwise needed, since so many speeds are tried."""
    creative_hop: int = 13
    min_similarity: float = 0.2


@dataclass(frozen=True)
class Shortlisting:
    """How the index proposes a creative and a start."""

    pooled_frames: int = 4
    steps: int = 6
    """A snippet is this many pools of frames."""
    creative_hop: int = 7
    room_hop: int = 2
    neighbours: int = 12
    min_similarity: float = 0.16
    """Unrelated snippets differ from 0 by about 0.06."""
    min_votes: float = 0.08
    """Similarity beyond `min_similarity`, summed. Lowering it costs time."""
    max_proposals: int = 150
    """For each block. Raising it costs time."""
    block_s: float = 60.0


@dataclass(frozen=True)
class Matching:
    """When a proposed airing is accepted, and how much of it counts as heard."""

    version: int = 2
    """Raise this when the code of matching changes its result."""
    chance: float = 0.05
    """A match above this is evidence for the airing, and one below it is evidence against."""
    level_share: float = 0.35
    """The ad stops where its match falls below this share of its own mean."""
    min_evidence: float = 0.45
    """The match beyond `chance`, summed over seconds. Raising it misses short ads in noise."""
    min_part_evidence: float = 0.8
    """The same for an ad that is heard only in part, as shared music and phrases are."""
    min_part_s: float = 4.0
    min_edge_part_s: float = 2.0
    """For a part that the recording's start or end cuts off, and for an ad's clear opening."""
    min_mute_db: float = 7.0
    """If the room is this much quieter when an ad stops, it was muted and not zapped."""
    snap_s: float = 1.5
    """An ad whose match stops this close to its start or end was heard from or to there."""
    min_gap_s: float = 3.0
    """A shorter lapse within an ad is talk over it, and counts as heard."""
    min_level: float = 0.12
    """An airing's mean match. Raising it misses music that is mostly bass, under talk."""
    min_relative_level: float = 0.3
    """Of the mean match of the `nearby_ads`, or else of `usual_level`."""
    min_joined_level: float = 0.65
    """The same for an ad whose start was not heard. Lowering it accepts another bar of its tune."""
    nearby_ads: int = 5
    usual_level: float = 0.33
    min_loud_share: float = 0.8
    """The match of a creative's loudest third, over that of its quietest."""
    same_sound: float = 0.8
    """Two creatives whose frames correlate this well have the same sound at that moment."""
    min_lead: float = 0.1
    """The evidence by which a creative must beat its twin. Lowering it guesses between them."""
    duplicate: float = 0.8
    """Two creatives that correlate this well in every second are one ad."""
    duplicate_s: float = 0.5
    """By how much their starts and lengths may differ."""


@dataclass(frozen=True)
class Audibility:
    """When a room has sound in it, and not only a steady noise."""

    stretch_s: float = 2.0
    min_swing_db: float = 3.0
    """How much the loudness of some part of the spectrum must vary within a stretch."""
    parts: int = 8


PRINTING, SHORTLISTING, MATCHING, AUDIBILITY = Printing(), Shortlisting(), Matching(), Audibility()
MASTERS, SPEEDS = Masters(), Speeds()


def digest() -> str:
    return digest_of(globals(), "sound/*")


def printing_digest() -> str:
    return digest_of({"": PRINTING, "masters": MASTERS}, "sound/decoding", "sound/prints")

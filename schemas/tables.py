"""The tables that users read. Names carry the unit, and each column's meaning is in the file."""

import pyarrow as pa

from hpe.schemas.arrow import (
    COUNT,
    FLAG,
    MEASURE,
    MOMENT,
    NUMBER,
    RECORDING_ID,
    SESSION_ID,
    TEXT,
    TRACK_ID,
    column,
)
from hpe.schemas.observations import BY_RECORDING

HOUSEHOLD_ID = column("household_id", TEXT, "The home; the session's id if the manifest names none")
VIEWER_ID = column("viewer_id", TEXT, "The viewer, within one session only")
AIRING_ID = column("airing_id", TEXT, "One logged ad in one session")
AD_ID = column("ad_id", TEXT, "The ad")
WEIGHT = column("weight", NUMBER, "The household's weight")
PRESENT_S = column("present_s", NUMBER, "Viewer-seconds present, unweighted")
ATTENTIVE_S = column("attentive_s", NUMBER, "Viewer-seconds attentive, unweighted")
AWAY_S = [
    column("down_s", NUMBER, "Viewer-seconds away, looking down"),
    column("neighbour_s", NUMBER, "Viewer-seconds away, facing another viewer"),
    column("hidden_s", NUMBER, "Viewer-seconds away, the face not visible"),
    column(
        "closed_s", NUMBER, "Viewer-seconds away, facing the screen with eyes closed or lowered"
    ),
]
HOUSEHOLDS = column("households", COUNT, "Homes with a viewer present")
RATE = [
    column("attention_rate", NUMBER, "Attentive over present viewer-seconds, weighted"),
    column("attention_rate_low", NUMBER, "Lower end of the 95% interval; null if there is none"),
    column("attention_rate_high", NUMBER, "Upper end of the 95% interval"),
]
STARTER_S = [
    column("starter_s", NUMBER, "Seconds of the ad, measured or tuned away, times its starters"),
    column("starter_attentive_s", NUMBER, "The starters' attentive viewer-seconds, unweighted"),
]
STARTER_ATTENTION = [
    column("starter_households", COUNT, "Homes with a starter: a viewer present at the ad's start"),
    column("starter_attention", NUMBER, "Share of the ad that its starters attend, weighted"),
    column("starter_attention_low", NUMBER, "Lower end of its 95% interval; null if there is none"),
    column("starter_attention_high", NUMBER, "Upper end of its 95% interval"),
]
TUNE_AWAY = [
    column("tune_away_rate", NUMBER, "Share of starters who changed channel; null if unknown"),
    column("tune_away_rate_low", NUMBER, "Lower end of its 95% interval"),
    column("tune_away_rate_high", NUMBER, "Upper end of its 95% interval"),
]
LABELS = "name", "brand", "campaign"
AD_LABELS = [
    column(label, TEXT, "From the ad log, or else the table of creatives") for label in LABELS
]

RECORDINGS = pa.schema(
    [
        RECORDING_ID,
        SESSION_ID,
        HOUSEHOLD_ID,
        column("household_stated", FLAG, "Whether the manifest named the household"),
        column("status", TEXT, "`ok`, `partial` or `failed`"),
        column("error", TEXT, "Why it is partial or failed, or why extracting it again failed"),
        column("duration_s", NUMBER, "Its length, including gaps and damaged parts"),
        column("measured_s", NUMBER, "Time in which the room could be seen"),
        column("source", TEXT, "Where the video was read from, without credentials"),
        column("intake_date", TEXT, "The day the store first saw it, in UTC"),
        column("start_time", MOMENT, "Time of the first frame, by the camera's clock"),
        column("local_date", TEXT, "The date of `start_time` in the home's time zone"),
        column("clock_offset_s", NUMBER, "Added to the camera's clock to give the log's"),
        column("channel", TEXT, "From the manifest"),
        WEIGHT,
        column("width", COUNT, "Of the upright frame, in square pixels"),
        column("height", COUNT, "Of the upright frame, in square pixels"),
        column("rotation_deg", COUNT, "Clockwise turn applied beyond the file's own rotation tag"),
        column("settings", TEXT, "The extraction settings, as JSON"),
        column("models", TEXT, "Each model's file and SHA-256, as JSON"),
        column("hpe_version", TEXT, "The release that extracted it"),
        column("extraction_s", NUMBER, "How long extraction took"),
    ]
)

SESSIONS = pa.schema(
    [
        SESSION_ID,
        HOUSEHOLD_ID,
        column("household_stated", FLAG, "Whether the manifest named the household"),
        WEIGHT,
        column("start_time", MOMENT, "Time of the first frame, by the log's clock"),
        column("duration_s", NUMBER, "Time from the first frame to the last"),
        column("measured_s", NUMBER, "Time in which the room could be seen"),
        column("dark_s", NUMBER, "Time in which the picture was dark or covered"),
        column("lost_s", NUMBER, "Time in which it was frozen, damaged or missing"),
        column("skipped_s", NUMBER, "Time that `--ads-only` did not decode"),
        column("unlogged_s", NUMBER, "Time on channels that no ad log covers"),
        column("unlogged_channels", TEXT, "Those channels"),
        column("audible_s", NUMBER, "Time with more than a steady noise; null if not listened to"),
        column("tv_off", FLAG, "Whether it was silent throughout, so that no logged ad counts"),
        column("clock_ads", COUNT, "Ads both heard and logged, to which the clock was fitted"),
        column("clock_correction_s", NUMBER, "What they add to the camera's clock at the start"),
        column("clock_drift_s_per_h", NUMBER, "By how much that correction grows in an hour"),
        column("follows_channel", FLAG, "Whether a tuning log or the sound would show a zap"),
        column("viewers", COUNT, "How many different viewers were seen"),
        column("unsure_s", NUMBER, "How long something showed that may or may not be a person"),
        column("face_px", NUMBER, "Median height of their faces, in pixels"),
        column("gaze_offset_deg", NUMBER, "How far above the stated screen their looks ahead rest"),
    ]
)

TRACKS = pa.schema(
    [
        SESSION_ID,
        RECORDING_ID,
        TRACK_ID,
        column("viewer_id", TEXT, "The viewer that it is part of; null if it is none"),
        column(
            "reason", TEXT, "Or else `motionless`, `screen`, `reflection`, `ignored` or `doubtful`"
        ),
    ]
)

SPANS = pa.schema(
    [
        SESSION_ID,
        column("viewer_id", TEXT, "The viewer; null for the room"),
        column("start_s", NUMBER, "From the session's first frame"),
        column("end_s", NUMBER, "From the session's first frame"),
        column("state", TEXT, "`attentive`, `away` or `absent`; for the room, `unmeasured`"),
        column("reason", TEXT, "Why the room is unmeasured"),
        *AWAY_S,
    ]
)

VIEWER_SECONDS = pa.schema(
    [
        SESSION_ID,
        RECORDING_ID,
        VIEWER_ID,
        column("second", COUNT, "The second of the recording, from 0"),
        column("x", MEASURE, "Centre of the face or head when last or next found, in pixels"),
        column("y", MEASURE, "The same, downwards"),
        column("head_px", MEASURE, "The longer side of that face or head"),
        column("body_x", MEASURE, "Left edge of the body at that time; null if none was found"),
        column("body_y", MEASURE, "Top edge of the body"),
        column("body_w", MEASURE, "Width of the body"),
        column("body_h", MEASURE, "Height of the body"),
        PRESENT_S,
        ATTENTIVE_S,
        *AWAY_S,
    ]
)

VARIANTS = {
    "early": "had the ad aired 2 s earlier",
    "late": "had the ad aired 2 s later",
    "tight": "with thresholds a quarter tighter",
    "loose": "with thresholds a quarter looser",
}

AIRINGS = pa.schema(
    [
        AIRING_ID,
        AD_ID,
        column("session_id", TEXT, "The session; null if the logged ad matched none"),
        HOUSEHOLD_ID,
        WEIGHT,
        *AD_LABELS,
        *(
            column(f"logged_{label.name}", TEXT, "From the log or manifest alone")
            for label in AD_LABELS
        ),
        column("channel", TEXT, "From the ad log, or else the manifest"),
        column("programme", TEXT, "From the ad log"),
        column("daypart", TEXT, "From the ad log, or else by the local time; null without a time"),
        column("source", TEXT, "What says that it aired: `log`, `sound`, `both` or `manifest`"),
        column("heard_s", NUMBER, "How much was heard; null if the sound cannot tell"),
        column("cut_short", FLAG, "Whether it gave way to other sound; null if it was not heard"),
        column("twins", TEXT, "The other creatives that the part heard fits as well"),
        column("cost", NUMBER, "The spot's figure for the whole market, from the ad log"),
        column("currency", TEXT, "Of `cost`, if the ad log states it"),
        column("impressions", NUMBER, "The spot's figure for the whole market, from the ad log"),
        column("spot_id", TEXT, "The row of the log, which many sessions may share"),
        column("start_time", MOMENT, "The logged start, if the log gives wall-clock times"),
        column("start_local_date", TEXT, "Of `start_time`. The cost is counted on this date"),
        column("start_s", NUMBER, "The ad's own start, from the session's first frame"),
        column("duration_s", NUMBER, "The logged length"),
        column("recorded_s", NUMBER, "The part that was on screen while the camera ran"),
        column("measured_s", NUMBER, "The part of that in which the room could be seen"),
        column("occupied_s", NUMBER, "The part of that with a viewer present"),
        column("position", COUNT, "Its position in the break, from 1; null if unknown"),
        column("break_size", COUNT, "How many ads the break has; null if unknown"),
        column("slot", TEXT, "`first`, `middle`, `last`, `alone`, `not first` or `unknown`"),
        column("reason", TEXT, "Why it did not count; null if it did"),
        PRESENT_S,
        ATTENTIVE_S,
        *STARTER_S,
        *(
            column(f"{variant}_{amount}", NUMBER, f"`{amount}`, {meaning}")
            for variant, meaning in VARIANTS.items()
            for amount in ("present_s", "attentive_s", "starter_s", "starter_attentive_s")
        ),
    ]
)

EXPOSURES = pa.schema(
    [
        AIRING_ID,
        AD_ID,
        SESSION_ID,
        HOUSEHOLD_ID,
        VIEWER_ID,
        WEIGHT,
        column("measured_s", NUMBER, "Time of the airing in which the room could be seen"),
        column("tuned_away_s", NUMBER, "Time of the airing for which the home had changed channel"),
        PRESENT_S,
        ATTENTIVE_S,
        *AWAY_S,
        column("head_only_s", NUMBER, "Viewer-seconds in which a face was judged without its eyes"),
        column("viewable", FLAG, "Present for 2 continuous seconds"),
        column("attended", FLAG, "Attentive for 2 continuous seconds"),
        column("at_start", FLAG, "Present at the ad's start; null if that was not measured"),
        column("at_end", FLAG, "Present and tuned in at its end; null if that was not measured"),
        column("opening_present_s", NUMBER, "`present_s` in the first 3 s"),
        column("opening_attentive_s", NUMBER, "`attentive_s` in the first 3 s"),
        column("closing_measured_s", NUMBER, "`measured_s` and `tuned_away_s` in the last 3 s"),
        column("closing_attentive_s", NUMBER, "`attentive_s` in the last 3 s"),
        column("programme_present_s", NUMBER, "`present_s` in the programme around the break"),
        column("programme_attentive_s", NUMBER, "`attentive_s` in that programme"),
    ]
)

AD_SECOND = column("second", COUNT, "The second of the ad, from 0")

AIRING_SECONDS = pa.schema(
    [
        *(AIRING_ID, AD_ID, SESSION_ID, HOUSEHOLD_ID, WEIGHT, AD_SECOND, PRESENT_S, ATTENTIVE_S),
        *STARTER_S,
        column("starter_tuned_away_s", NUMBER, "The part of `starter_s` on another channel"),
    ]
)

AD_SECONDS = pa.schema(
    [
        *(AD_ID, AD_SECOND, HOUSEHOLDS, PRESENT_S, ATTENTIVE_S, *RATE, *STARTER_ATTENTION),
        column("tune_away_rate", NUMBER, "Share of starters whose home is on another channel"),
    ]
)

AD_METRICS = pa.schema(
    [
        AD_ID,
        *AD_LABELS,
        column("duration_s", NUMBER, "The commonest logged length"),
        column("airings", COUNT, "How many airings could be measured"),
        HOUSEHOLDS,
        column("effective_households", NUMBER, "Equally weighted homes that would be as precise"),
        PRESENT_S,
        ATTENTIVE_S,
        *RATE,
        column("no_interval", TEXT, "Why there is no interval"),
        column("presence_rate", NUMBER, "Share of measured ad time with a viewer present"),
        column("co_viewing", NUMBER, "Mean number of viewers while anyone is present"),
        column("retention", NUMBER, "Share of those present at the start who are at the end"),
        *STARTER_ATTENTION,
        column("attentive_s_per_starter", NUMBER, "Mean attentive seconds of a starter"),
        *TUNE_AWAY,
        column("viewable_rate", NUMBER, "Share of exposures that are viewable"),
        column("attended_rate", NUMBER, "Share of exposures that are attended"),
        column("attentive_s_per_viewable", NUMBER, "Mean attentive seconds of a viewable exposure"),
        column("attentive_s_per_1000", NUMBER, "Attentive seconds for 1,000 measured airings"),
        column(
            "cost_per_attentive_s", NUMBER, "Cost of an attentive second, where the log has costs"
        ),
        column(
            "attention_index", NUMBER, "100 times the rate over that of other ads of its length"
        ),
        column("programme_gap", NUMBER, "The rate, minus the same viewers' rate in the programme"),
        column("programme_gap_low", NUMBER, "Lower end of its 95% interval"),
        column("programme_gap_high", NUMBER, "Upper end of its 95% interval"),
        column("capture", NUMBER, "Attention rate in the first 3 s"),
        column("hold", NUMBER, "Share of those attentive in the first 3 s who are in the last 3 s"),
        column("down_share", NUMBER, "Share of present time spent looking down"),
        column("neighbour_share", NUMBER, "Share of present time spent facing another viewer"),
        column("hidden_share", NUMBER, "Share of present time with the face not visible"),
        column("closed_share", NUMBER, "Share of present time with the eyes closed or lowered"),
        column("head_only_share", NUMBER, "Share of present time judged by the head alone"),
        column("unmeasured_s", NUMBER, "Recorded ad time in which the room could not be seen"),
    ]
)

BY_DATE = {
    "sessions": SESSIONS,
    "tracks": TRACKS,
    "spans": SPANS,
    "viewer_seconds": VIEWER_SECONDS,
    "airings": AIRINGS,
    "exposures": EXPOSURES,
    "airing_seconds": AIRING_SECONDS,
}
WHOLE = {"ad_seconds": AD_SECONDS, "ad_metrics": AD_METRICS}
ALL = BY_RECORDING | BY_DATE | {"recordings": RECORDINGS} | WHOLE

"""The tables that extraction writes for each recording. They hold observations, not judgements."""

import pyarrow as pa

from hpe.schemas.columns import FLAG, MEASURE, NUMBER, RECORDING_ID, TEXT, TRACK_ID, column

HISTOGRAM_BINS = 8
HISTOGRAM_SHAPE = (2, 3, HISTOGRAM_BINS)
"""Hair, then clothes; lightness, blueness, redness; bins."""

T_S = column("t_s", NUMBER, "Time from the recording's first frame")

FRAMES = pa.schema(
    [
        RECORDING_ID,
        T_S,
        column("duration_s", NUMBER, "The row stands for this long, up to the next row"),
        column("measured", FLAG, "Whether the room could be seen"),
        column("reason", TEXT, "`dark`, `covered`, `frozen`, `damaged`, `missing` or `skipped`"),
        column("brightness", MEASURE, "Mean grey level, 0 to 255; null where there is no frame"),
        column(
            "change", MEASURE, "Most grey levels that an 8 px block changed since the row before"
        ),
        column("noise", MEASURE, "Share of the picture in which blocks both rose and fell"),
    ]
)

FACES = pa.schema(
    [
        RECORDING_ID,
        T_S,
        TRACK_ID,
        column("x", MEASURE, "Left edge of the box, in pixels"),
        column("y", MEASURE, "Top edge of the box"),
        column("w", MEASURE, "Width of the box"),
        column("h", MEASURE, "Height of the box, hairline to chin"),
        column("yaw_deg", MEASURE, "Positive with the nose to the image's left; null if unseen"),
        column("pitch_deg", MEASURE, "Positive with the nose lifted"),
        column("roll_deg", MEASURE, "Positive clockwise"),
        column("pose_error_deg", MEASURE, "The estimator's own guess of its error, if it has one"),
        column("seen", FLAG, "True if the face was seen, false if only its place was followed"),
        column("confidence", MEASURE, "That the box holds a face, 0 to 1"),
        column("motion_x", MEASURE, "Motion since the sample before, in pixels; null if unknown"),
        column("motion_y", MEASURE, "The same, downwards"),
        column("face_change", MEASURE, "How much the face changed, over its own contrast"),
        column("body_change", MEASURE, "The same for hair and shoulders"),
        column("body_match", MEASURE, "If unseen: likeness of the place to the person, -1 to 1"),
        column("colours", pa.list_(pa.uint8()), "Histograms of hair and clothes, once a second"),
    ]
)

BY_RECORDING = {"frames": FRAMES, "faces": FACES}

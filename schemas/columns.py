"""Column types, and the columns that several tables share."""

import pyarrow as pa

TEXT, FLAG, COUNT = pa.string(), pa.bool_(), pa.int32()
NUMBER, MEASURE = pa.float64(), pa.float32()
MOMENT = pa.timestamp("us", "UTC")


def column(name: str, kind: pa.DataType, meaning: str) -> pa.Field:
    return pa.field(name, kind, metadata={"meaning": meaning})


RECORDING_ID = column("recording_id", TEXT, "The recording")
SESSION_ID = column("session_id", TEXT, "The sitting")
TRACK_ID = column("track_id", COUNT, "The track, within one recording")

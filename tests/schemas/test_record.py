import io
from dataclasses import fields

import numpy as np
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from hpe.schemas.observations import Bodies, Faces


@given(st.sampled_from([Faces, Bodies]), st.integers(0, 6), st.integers(0, 1000))
def test_every_field_survives_parquet_and_unknown_is_null(kind, count, seed):
    rng, rows = np.random.default_rng(seed), kind.of(count)
    known = rng.random(count) < 0.7
    for field in fields(kind):
        values = getattr(rows, field.name)
        values[known] = rng.integers(1, 200, values[known].shape)
    file = io.BytesIO()
    pq.write_table(kind.stacked(list(rows)).to_table("r"), file)
    table = pq.read_table(file)
    assert table["x"].null_count == table["colours"].null_count == (~known).sum()
    for field in fields(kind):
        np.testing.assert_equal(
            getattr(kind.from_batches(len(table), [table[:1], table[1:]]), field.name),
            getattr(rows, field.name),
        )


def test_only_pixels_are_scaled():
    faces = Faces.of(1, xywh=(1, 2, 3, 4), motion=(1, 1), angles_deg=(5, 6, 7)).scaled((2, 10))
    assert faces.xywh.tolist() == [[2, 20, 6, 40]] and faces.motion.tolist() == [[2, 10]]
    assert faces.angles_deg.tolist() == [[5, 6, 7]]

"""Finding the rows of one table in another, held against Polars' joins."""

import numpy as np
import polars as pl
import pytest

from threatsift.tables.matching import are_among, find_neighbours, pair_up


def draw_rows(seed, count):
    random = np.random.default_rng(seed)
    columns = {"key": random.integers(0, 30, count), "time": random.choice(5000, count, replace=False)}
    return pl.DataFrame(columns).with_row_index("row")


@pytest.mark.parametrize("known", [0, 40, 400])
def test_pairs_are_those_of_a_join(known):
    ours, theirs = draw_rows(1, 200), draw_rows(2, known)
    keys, others = ours["key"].to_numpy(), theirs["key"].to_numpy()
    joined = ours.join(theirs, "key").select("row", "row_right")
    assert sorted(zip(*pair_up(keys, others), strict=True)) == sorted(joined.rows())
    assert are_among(keys, others).tolist() == np.isin(keys, others).tolist()


@pytest.mark.parametrize("known", [0, 40, 2000])
@pytest.mark.parametrize("direction", ["backward", "forward", "nearest"])
def test_neighbours_are_those_of_a_join_by_time(direction, known):
    ours, theirs = draw_rows(1, 500), draw_rows(2, known)
    joined = ours.sort("time").join_asof(
        theirs.sort("time"), on="time", by="key", strategy=direction, check_sortedness=False
    )
    found = find_neighbours(*(rows[name].to_numpy() for rows in (ours, theirs) for name in ("key", "time")), direction)
    assert found.tolist() == joined.sort("row")["row_right"].cast(pl.Int64).fill_null(-1).to_list()

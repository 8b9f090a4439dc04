import numpy as np
import pytest

from zebralog.ingest.dedup.pages import KeySet


@pytest.mark.parametrize("size", [0, 1, 50, 20_000])
@pytest.mark.parametrize("shift", [0, 8, 32], ids=["few alike in their last bits", "many", "all"])
def test_a_key_set_finds_what_a_search_finds(size, shift):
    pool = np.random.default_rng(size).integers(0, 1 << 32, 2 * size + 1, np.uint64) << np.uint64(shift)
    members, asked = pool[:size], np.concatenate([pool, pool[::-3], [np.uint64(2**64 - 1)]])
    keys = KeySet([members, members[::2]])

    places, slots = keys.find(asked)

    assert places.tolist() == np.flatnonzero(np.isin(asked, members)).tolist()
    assert keys.keys[slots].tolist() == asked[places].tolist()

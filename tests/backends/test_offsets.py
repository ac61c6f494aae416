"""Kernels address arrays too large for 32-bit offsets."""

import mmap

import numpy as np
import pytest
from drawing import Draws
from numpy.testing import assert_array_equal
from peers import peer
from processes import posix

from reshuffle._arrays import bounds_of
from reshuffle._engine.loop import Batch
from reshuffle._plans.replacement import Replacement
from reshuffle._plans.shuffles import Shuffles


@posix
@pytest.mark.parametrize("kind", [Shuffles, Replacement])
def test_offsets_past_two_to_the_31(kind, place):
    if place.name == "strict":
        pytest.skip("its draws are the CPU's")
    # Rows this far apart are mostly pages that are never touched.
    n, rows, pitch, backend = 300, 33, 2**26 + 5, place.backend
    size = 4 * rows * pitch
    if place.name == "cupy":
        if backend.free_bytes() < 2 * size:  # pytest's other workers need room too.
            pytest.skip(f"it needs {2 * size / 2**30:.1f} GiB free on the card")
        # Outside CuPy's pool, which would keep it.
        with peer("cupy.cuda").using_allocator(None):
            out = backend.empty((rows, pitch), np.int32)
    else:
        pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | getattr(mmap, "MAP_NORESERVE", 0x4000))
        out = np.frombuffer(pages, np.int32).reshape(rows, pitch)
    source = Draws(kind(bounds_of([7, n - 7])), 1).on(backend)
    source.plan.fill(source, Batch(range(rows)), out)
    assert_array_equal(place.get(out[:, :n]), place.get(source.indices(Batch(range(rows)))))

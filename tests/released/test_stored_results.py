"""Results that the release pickled still open, and show what they showed.

`format_1` was written by commit f4f9127 under NumPy 2.0. Never rewrite it: users have such files.
Each pickle has its printed text beside it, and its fields and frame in `contents.json`.
"""

import copy
import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal
from peers import peer
from released_data import X
from released_fields import fields_of

import reshuffle as rs

FOLDER = Path(__file__).with_name("format_1")
CONTENTS = json.loads((FOLDER / "contents.json").read_text(encoding="utf-8"))
COPIES = {
    "opened": lambda result: result,
    "pickled again": lambda result: pickle.loads(pickle.dumps(result)),
    "deep copy": copy.deepcopy,
}
each_result = pytest.mark.parametrize("name", CONTENTS)


def opened(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def test_every_pickle_is_listed():
    assert {path.stem for path in FOLDER.glob("*.pickle")} == CONTENTS.keys()


@each_result
@pytest.mark.parametrize("how", COPIES)
def test_fields_and_text_are_the_releases(name, how):
    result, expected = COPIES[how](opened(name)), CONTENTS[name]
    assert type(result) is getattr(rs, expected["type"])
    fields = fields_of(result)
    assert_equal({field: fields[field] for field in expected["fields"]}, expected["fields"])
    assert f"{result!r}\n" == (FOLDER / f"{name}.txt").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", [name for name in CONTENTS if name.endswith("not_kept")])
def test_a_distribution_that_was_not_kept_says_so(name):
    kind = "null" if name.startswith("test") else "bootstrap"
    with pytest.raises(AttributeError, match="keep_distribution=True"):
        getattr(opened(name), f"{kind}_distribution")


@each_result
def test_html(name):
    assert "<table" in opened(name)._repr_html_()


@each_result
def test_the_frame_is_the_releases(name):
    peer("pandas")
    frame, expected = opened(name).to_frame(), CONTENTS[name]["frame"]
    assert json.loads(json.dumps(frame.index.tolist())) == expected["index"]
    assert_equal(frame[list(expected["columns"])].to_dict("list"), expected["columns"])


@each_result
def test_plot(name):
    ax = peer("matplotlib.figure").Figure().subplots()
    assert opened(name).plot(ax) is ax
    assert ax.has_data()


def test_a_stored_bootstrap_can_be_continued():
    more = rs.bootstrap(X, n_resamples=20, bootstrap_result=opened("bootstrap_scalar"))
    whole = rs.bootstrap(X, n_resamples=59, rng=7)
    np.testing.assert_allclose(more.bootstrap_distribution, whole.bootstrap_distribution)

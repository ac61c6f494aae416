"""The API reference says what the docstrings say."""

import re

from peers import peer
from repository import ROOT

import reshuffle as rs

PAGE = (ROOT / "docs" / "api.md").read_text("utf-8")


def test_the_reference_is_up_to_date():
    peer("numpydoc.docscrape")
    from doctools import reference

    assert reference.page() == PAGE, "Run `python -m doctools.reference`."


def test_every_public_name_has_a_heading_and_every_link_finds_one():
    headings = re.findall(r"^#+ `?(.+?)`?$", PAGE, re.MULTILINE)
    assert {*rs.__all__, "plot", "to_frame"} <= set(headings)
    anchors = {heading.lower().replace(" ", "-") for heading in headings}
    assert set(re.findall(r"\]\(#(.+?)\)", PAGE)) <= anchors

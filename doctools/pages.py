"""Puts measured tables into the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def replace_section(page, name, lines):
    """Put the lines between the page's markers."""
    path, section = DOCS / page, "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"])
    marked = re.compile(f"<!-- {name} -->.*?<!-- end -->", re.DOTALL)
    path.write_text(marked.sub(lambda _: section, path.read_text("utf-8"), 1), "utf-8")


def write_section(page, name, lines, write):
    """Print the lines as they come, and if `write`, put them in the page."""
    kept = []
    for line in lines:
        print(line, flush=True)
        kept.append(line)
    print()
    if write:
        replace_section(page, name, kept)

"""Puts measured tables into the docs."""

import re
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"


def write_section(page, name, lines, write):
    """Print the lines as they come, and if `write`, put them between the page's markers."""
    kept = []
    for line in lines:
        print(line, flush=True)
        kept.append(line)
    print()
    if write:
        path = DOCS / page
        section = "\n".join([f"<!-- {name} -->", *kept, "<!-- end -->"])
        marked = re.compile(f"<!-- {name} -->.*?<!-- end -->", re.DOTALL)
        path.write_text(marked.sub(lambda _: section, path.read_text("utf-8"), 1), "utf-8")

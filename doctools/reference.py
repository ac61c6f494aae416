"""Writes docs/api.md from the docstrings. Run it as `python -m doctools.reference`."""

import inspect
import re
import textwrap

from numpydoc.docscrape import NumpyDocString

import reshuffle as rs
from doctools import pages
from reshuffle._api.keywords import DOCS

PAGE = pages.DOCS / "api.md"
PUBLIC = {name: getattr(rs, name) for name in rs.__all__}
SHARED = {
    x.name: x for x in NumpyDocString(f"Keywords.\n\nParameters\n----------\n{DOCS}")["Parameters"]
}
TABLES = {"Parameters": "Parameter", "Attributes": "Field"}
SECTIONS = {"Signature", "Summary", "Extended Summary", "Returns", "Examples", *TABLES}


def prose(lines):
    return re.sub(r"[*|]", r"\\\g<0>", " ".join(" ".join(lines).split()))


def linked(name):
    return f"[`{name}`](#{name.lower()})" if name in PUBLIC else prose([name])


def table(heading, entries):
    rows = [f"| {heading} | Meaning |", "|---|---|"]
    for entry in entries:
        names = ", ".join(f"`{name}`" for name in entry.name.split(", "))
        kind = f"*{prose([entry.type])}*. " if entry.type else ""
        rows.append(f"| {names} | {kind}{prose(entry.desc)} |")
    return "\n".join(rows)


def is_shared(entry):
    """Whether the shared table says the same. A call may give a keyword its own meaning."""
    common = SHARED.get(entry.name)
    return common and (entry.type, prose(entry.desc)) == (common.type, prose(common.desc))


def signature(name, call):
    """Without annotations, and with every default, since a shared keyword's can vary."""
    parameters = inspect.signature(call).parameters.values()
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    text = name + str(inspect.Signature(bare)).replace("'", '"')
    return textwrap.fill(text, 96, subsequent_indent="    ", break_on_hyphens=False)


def describe(name, thing):
    doc = NumpyDocString(inspect.getdoc(thing))
    if unwritten := [section for section in doc if doc[section] and section not in SECTIONS]:
        raise ValueError(f"{name} has sections that this script can't write: {unwritten}")
    yield f"### `{name}`"
    if not inspect.isclass(thing):
        yield f"```text\n{signature(name, thing)}\n```"
    yield from ("\n".join(doc[part]) for part in ("Summary", "Extended Summary") if doc[part])
    for base in getattr(thing, "__bases__", ()):
        if base.__name__ in PUBLIC or issubclass(base, BaseException):
            yield f"It is a subclass of {linked(base.__name__)}."
    if hasattr(thing, "_fields"):
        yield f"It is a named tuple: `({', '.join(thing._fields)})`."
    for section, heading in TABLES.items():
        if own := [entry for entry in doc[section] if not is_shared(entry)]:
            yield table(heading, own)
    if any(map(is_shared, doc["Parameters"])):
        yield "The rest are [shared keywords](#shared-keywords)."
    for entry in doc["Returns"]:
        yield f"**Returns** {linked(entry.type)}. {prose(entry.desc)}".strip()
    if doc["Examples"]:
        yield "\n".join(["```pycon", *doc["Examples"], "```"])


def parts():
    classes = [name for name in PUBLIC if inspect.isclass(PUBLIC[name])]
    errors = [name for name in classes if issubclass(PUBLIC[name], BaseException)]
    groups = {
        "Functions": [name for name in PUBLIC if name not in classes],
        "Results": [name for name in classes if name not in errors],
        "Errors and warnings": errors,
    }
    yield "# API reference"
    yield "`python -m doctools.reference` writes this page from the docstrings that `help()` shows."
    yield "\n".join(f"- **{title}:** {', '.join(map(linked, groups[title]))}" for title in groups)
    yield "## Shared keywords"
    yield "Each function's signature shows which of these it takes, and their defaults."
    yield table("Keyword", SHARED.values())
    for title, names in groups.items():
        yield f"## {title}"
        if title == "Results":
            yield "Every `…Result` has the methods [`plot`](#plot) and [`to_frame`](#to_frame)."
        for name in names:
            yield from describe(name, PUBLIC[name])
        if title == "Results":
            for method in ("plot", "to_frame"):
                yield from describe(method, getattr(rs.BootstrapResult, method))


def page():
    return "\n\n".join(parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

"""The docs' tables, from the records. `python -m simulations.summary` writes them again."""

import re
from statistics import median

from doctools.pages import write_section
from simulations import records
from simulations.replication import FLOOR, PAPER, SIZES

# Half as much again as the nominal 5%.
LIMIT = 7.5


def joined(record, *columns):
    return ", ".join(record[x] for x in columns if record.get(x))


def line(record):
    name = joined(record, "call", "method", "design", "population", "target", "counted")
    columns = records.COLUMNS.split()[records.COLUMNS.split().index("level") :]
    return name + ": " + ", ".join(f"{x} {record[x]}" for x in columns if record.get(x, "") != "")


def marked(text):
    """Keywords, quoted options and the names of calls become code."""
    code = r'\w+=[^ ,]*|"[^"]+"|^(\w+_test|scipy[\w.]+|compare|bootstrap)\b'
    return re.sub(code, r"`\g<0>`", text)


def summarised(cells):
    rated = [x for x in cells if x["rate"]]
    rates, refused = [float(x["rate"]) for x in rated], len(cells) - len(rated)
    worst = rated[rates.index(max(rates))]
    return (
        marked(joined(worst, "call", "method")),
        worst["counted"],
        f"{len(rated)}" + f" (+{refused})" * bool(refused),
        f"{median(rates):.1f}",
        f"{sum(x > LIMIT for x in rates)}",
        f"**{max(rates):.1f}**" if max(rates) > LIMIT else f"{max(rates):.1f}",
        marked(joined(worst, "design", "population", "target")),
    )


def validity(cells):
    yield f"| Call | Counted | Settings | Median | Over {LIMIT} | Worst | Its setting |"
    yield "|---|---|--:|--:|--:|--:|---|"
    for baseline, heading in ("False", "Defaults and keywords"), ("True", "For comparison"):
        yield f"| **{heading}** |" + " |" * 6
        rows = {}
        for x in cells:
            at_level = x["level"] and float(x["level"]) == 5
            if x["baseline"] == baseline and at_level and (x["rate"] or x["refused"]):
                rows.setdefault((x["call"], x["method"], x["counted"]), []).append(x)
        yield from (f"| {' | '.join(summarised(own))} |" for own in rows.values())


def replication(cells):
    ours = {(x["design"], x["method"]): x["rate"] for x in cells if x["study"] == "size"}
    yield "| Series | Statistic | " + " | ".join(f"n = {n}" for n in SIZES) + " |"
    yield "|---|---|" + "--:|" * len(SIZES)
    for series, published in PAPER.items():
        for row, rates in published.items():
            each = (
                f"{float(ours[f'{series}, n = {n}', row.method]):.1f} ({100 * rate:.1f})"
                for n, rate in zip(SIZES, rates, strict=True)
            )
            name = "studentized" if row == FLOOR else "plain"
            yield f"| {series} | {name} | {' | '.join(each)} |"


TABLES = {"validity.md": validity, "series.md": replication}


def write():
    for page, table in TABLES.items():
        write_section(page, table.__name__, table(records.read()), write=True)


if __name__ == "__main__":
    write()

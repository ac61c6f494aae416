"""What the simulations yield, and the CSV file that keeps it. docs/validity.md has its columns."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

PATH = Path(__file__).with_name("records.csv")
COLUMNS = (
    "script study design population target call method counted baseline level datasets rate error "
    "lower upper refused power width relative_width"
)
# What is counted.
FALSE, MISS = "false positives", "misses"
ANY_FALSE, ANY_MISS, FDR = "any false positive", "any miss", "false discovery rate"


class Row(NamedTuple):
    """A row of the validity table. A `baseline` is there to be compared with the defaults."""

    call: str
    method: str = ""
    counted: str = FALSE
    baseline: bool = False


class Study(NamedTuple):
    """`run(design, simulations)` yields the records of each of the `designs`, which have titles."""

    run: Callable
    designs: dict
    simulations: int


def percent(outcomes):
    return round(100 * float(np.mean(outcomes)), 2)


def record(row, errors=None, population="", **more):
    """`errors` says whether each data set erred, or what share of its results did."""
    own = row._asdict() | {"population": population, "level": 5}
    if errors is not None:
        error = percent(np.std(errors) / np.sqrt(len(errors)))
        own |= {"datasets": len(errors), "rate": percent(errors), "error": error}
    return own | more


def rejected(row, pvalues, null, population=""):
    """Rejections are errors if the `null` hypothesis is true, and otherwise power."""
    found = np.asarray(pvalues) <= 0.05
    if null:
        return record(row, found, population)
    return record(row, None, population, datasets=len(found), power=percent(found))


def tailed(row, outcomes, population="", **more):
    """From whether each data set erred downward, upward or was refused, and any interval's width.

    The `outcomes` are None if the whole design was refused.
    """
    if outcomes is None or outcomes[2].all():
        return record(row, None, population, refused=100)
    down, up, refused, *width = outcomes
    more |= {"lower": percent(down), "upper": percent(up), "refused": percent(refused)}
    more |= {"width": round(float(np.nanmedian(width)), 3)} if width else {}
    return record(row, down + up, population, **more)


def read(path=PATH):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write(records, path=PATH):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, COLUMNS.split(), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)


def replaced(old, new, designs):
    """The records of these `designs`, in their order: the new ones where there are any."""

    def of(records, design):
        return [x for x in records if (x["script"], x["study"], x["design"]) == design]

    return [x for design in designs for x in of(new, design) or of(old, design)]

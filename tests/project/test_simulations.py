"""The simulations' records, and the tables that are made from them."""

import re

import numpy as np
import pytest

from doctools.pages import DOCS
from simulations import records, summary
from simulations.__main__ import DESIGNS, run
from simulations.records import Row, record, rejected, tailed


def through_a_file(cells, folder):
    records.write(cells, folder / "records.csv")
    return records.read(folder / "records.csv")


def test_every_design_has_records():
    kept = [(x["script"], x["study"], x["design"]) for x in records.read()]
    assert [*dict.fromkeys(kept)] == DESIGNS, "Run `ci/validate SCRIPT --write`."


@pytest.mark.parametrize(("page", "table"), summary.TABLES.items())
def test_the_docs_show_the_records(page, table):
    text = (DOCS / page).read_text("utf-8")
    (shown,) = re.findall(f"<!-- {table.__name__} -->\n(.*?)\n<!-- end -->", text, re.DOTALL)
    assert shown.splitlines() == [*table(records.read())], "Run `python -m simulations.summary`."


def test_a_run_gives_the_kept_records(tmp_path):
    design, old = ("sweep", "two_sample_test", "20 + 80"), records.read()
    assert through_a_file(records.replaced(old, run(*design), DESIGNS), tmp_path) == old


def test_new_records_replace_only_their_own_and_dropped_designs_go():
    def made(names, rate):
        return [{"script": x, "study": "", "design": "", "rate": rate} for x in names]

    kept = records.replaced(made("cbbax", 1), made("b", 2), [(x, "", "") for x in "abc"])
    assert kept == made("a", 1) + made("b", 2) + made("c", 1)


def test_a_row_sums_up_its_error_rates_at_five_percent(tmp_path):
    row, each = Row("paired_test", 'adjust="holm"'), np.arange(200)
    cells = [record(row, each < errors, f"{errors} errors") for errors in (8, 40, 15, 16, 2)]
    cells += [tailed(row, None), record(row, each < 90, level=1), rejected(row, [0.01], null=False)]
    cells += [record(row._replace(baseline=True), each < 10, "other")]
    *_, ours, _, other = summary.validity(through_a_file(cells, tmp_path))
    name = '| `paired_test`, `adjust="holm"` | false positives'
    assert ours == f"{name} | 5 (+1) | 7.5 | 2 | **20.0** | 40 errors |"
    assert other == f"{name} | 1 | 5.0 | 0 | 5.0 | other |"

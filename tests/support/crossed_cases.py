"""Seeded calls that cross designs, gaps, keywords and awkward data."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from array_api_compat import array_namespace

import reshuffle as rs


def _peak_less_mean(x, y, axis):
    xp = array_namespace(x)
    return xp.max(x, axis=axis) - xp.mean(y, axis=axis)


COLUMNS = {
    "normal": lambda g, n: g.normal(size=n),
    "skewed": lambda g, n: g.lognormal(0, 1.5, n),
    "counts": lambda g, n: 1.0 * g.poisson(1.5, n),
    "decimals": lambda g, n: g.integers(-5, 9, n) / 10,
    "rare": lambda g, n: 1.0 * (g.permutation(n) <= n // 12),
    "revenue": lambda g, n: (g.permutation(n) <= n // 5) * g.exponential(30, n),
    "outlier": lambda g, n: np.where(g.permutation(n), g.normal(size=n), 1e12),
    "offset": lambda g, n: 1.7e12 + g.integers(0, 1000, n),
    "constant": lambda g, n: np.full(n, g.choice([0, 0.1, 3])),
}
MEANS = ["auto", "auto", "t", "mean", "median", "rank", "moderated"]
ESTIMATES = ["mean", "mean", "median", "std", "var", "ratio", "pearson", "spearman", "auc", "f1"]
STATISTICS = {
    "one_sample_test": MEANS,
    "paired_test": MEANS,
    "two_sample_test": [*MEANS, "welch", "ks"],
    "k_sample_test": ["auto", "welch", "f", "rank"],
    "correlation_test": ["studentized", "pearson", "spearman"],
    "autocorrelation_test": ["autocorrelation"],
    "permutation_test": [_peak_less_mean],
    "regression_test": ["auto", "auto", "robust", "t", "moderated"],
    "anova_test": ["auto", "f"],
    "bootstrap": ESTIMATES,
    "compare": [*ESTIMATES, "cohens_d", "cliffs_delta"],
    "jackknife": ESTIMATES,
}
IN_GROUPS = ("two_sample_test", "k_sample_test", "permutation_test")
INVERTED = ("one_sample_test", "paired_test", "two_sample_test", "regression_test")
OF_ESTIMATES = ("bootstrap", "compare", "jackknife")
ON_MAPS = ["cluster-mass", "cluster-size", "tfce"]


@dataclass(frozen=True)
class Case:
    call: str
    # (rows, features), and the kind of each column.
    y: np.ndarray
    kinds: tuple
    # Whatever else has a value for each row.
    rows: dict
    keywords: dict
    # A function to pass in place of the named statistic.
    formula: object = None

    def of_rows(self, kept):
        return replace(self, y=self.y[kept], rows={k: x[kept] for k, x in self.rows.items()})

    def given(self, **keywords):
        merged = self.keywords | keywords
        return replace(self, keywords={k: x for k, x in merged.items() if x is not None})

    def run(self, put=np.asarray):
        call, y, rows, keywords = self.call, self.y, dict(self.rows), dict(self.keywords)
        other, group, name = rows.pop("other"), rows.pop("group"), keywords["statistic"]
        if self.formula:
            keywords |= {"statistic": self.formula} | (
                {} if call == "compare" else {"paired": True}
            )
        if call in IN_GROUPS:
            each = [group == at for at in range(group.max() + 1)]
            data = [put(y[own]) for own in each]
            rows = {k: [x[own] for own in each] for k, x in rows.items()}
            data = [data] if call == "permutation_test" else data
        elif call in OF_ESTIMATES:
            first = put(other > np.median(self.rows["other"]) if name in ("auc", "f1") else other)
            paired = name in ("ratio", "pearson", "spearman", "auc", "f1")
            data = [
                ((put(y), first) if name == "ratio" else (first, put(y))) if paired else (put(y),)
            ]
            if name in ("auc", "f1"):
                data = [(put(1.0 * (other > 1)), put(y))]
            rows |= {"groups": group} if call == "compare" else {}
        elif call == "anova_test":
            table = pd.DataFrame({k: rows.pop(k) for k in ("a", "b", "id")} | {"c": other})
            data = [put(y), keywords.pop("formula"), table]
        else:
            data = [*[put(other)] * (call == "correlation_test"), put(y)]
            data += [put(other)] * (call == "paired_test")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", rs.ResamplingWarning)
            return getattr(rs, call)(*data, **rows, **keywords)

    @cached_property
    def result(self):
        return attempt(self)


def picker(g):
    return lambda *x: x[g.integers(len(x))]


def attempt(case, put=np.asarray):
    return refusable(case.run, put)


def refusable(call, *data, **keywords):
    """None if it is refused, in our own words."""
    try:
        return call(*data, **keywords)
    except ValueError as error:
        if not str(error).endswith((".", "?")):
            raise
        return None


def _labels(g, call, n):
    pick, rows = picker(g), {}
    count = min(pick(7, 9, 14, 40, 70), n // 2)
    shares = np.r_[pick(1, 1, count), np.ones(count - 1)]
    cluster = g.permutation(np.r_[:count, g.choice(count, n - count, p=shares / shares.sum())])
    design = "" if call == "autocorrelation_test" else pick("", "", "s", "c", "c", "sc")
    unit = cluster if "c" in design and pick(0, 1, 1) else g.permutation(n)
    cycle = pick([0, 1], [0, 1, 1], [1, 0, 1, 1, 1])
    if call == "k_sample_test" or (call == "compare" and pick(0, 0, 1)):
        cycle = pick([0, 1, 2], [0, 1, 2, 2], [0, 1, 1], range(7) if count > 14 else range(3))
    rows["group"] = np.array(cycle)[unit % len(cycle)]
    if "c" in design:
        rows["clusters"] = cluster
    if "s" in design:
        rows["strata"] = (cluster if "c" in design else unit) // 4 % pick(2, 3, 30)
    return rows


def case_of(seed, call=None, longest=2100):
    g = np.random.default_rng(seed)
    pick = picker(g)
    call = call or [*STATISTICS][seed % len(STATISTICS)]
    n = min(pick(8, 10, 12, 24, 24, 33, 62, 66, 130, 130, 510, 516, 2100), longest)
    name, rows = pick(*STATISTICS[call]), _labels(g, call, n)
    rows["other"] = pick(g.lognormal(size=n), 1.0 + g.poisson(1, n))
    width = pick(1, 2, 3, 6, 7, 9, 23)
    kinds = pick(g.choice([*COLUMNS], width), [pick(*COLUMNS)] * width)
    kinds = ["rare"] * width if name == "f1" else kinds
    y = np.stack([COLUMNS[x](g, n) for x in kinds], axis=1)
    if name != "f1":
        y = y * (1 + pick(0, 0, 2) * (rows["group"] == 0)[:, None] * (np.array(kinds) != "offset"))
    keywords = {"statistic": name}
    if call != "jackknife":
        keywords |= {"rng": seed, "n_resamples": pick(199, 599)}
        adjust = pick(
            None, None, "max-t", "single-step", "holm", "bonferroni", "fdr", "pooled-fdr",
            *ON_MAPS[::2],
        )  # fmt: skip
        if call in OF_ESTIMATES and adjust not in ON_MAPS:
            adjust = pick(None, "max-t") if call == "bootstrap" else adjust
        elif call in OF_ESTIMATES or (width == 1 and adjust in ON_MAPS):
            adjust = None
        keywords |= {"adjust": adjust}
    if call not in ("jackknife", "anova_test", "k_sample_test"):
        keywords |= {"alternative": pick("two-sided", "two-sided", "less", "greater")}
        keywords |= {"two_sided": None if call == "bootstrap" else pick(None, None, "absolute")}
    if call in INVERTED and keywords["adjust"] not in ON_MAPS and name != "ks":
        keywords |= {"confidence_level": pick(None, 0.9)}
    if call in ("bootstrap", "compare"):
        keywords |= {"method": pick("auto", "auto", "auto", "BCa", "percentile", "studentized")}
    if call in ("bootstrap", "jackknife") and not {"strata", "clusters"} & {*rows}:
        blocks = pick(None, "stationary", "circular", "moving")
        keywords |= {"blocks": blocks, "block_length": blocks and pick(2, 3, n // 4)}
    if call == "compare" and name in ("mean", "ratio"):
        keywords |= {"relative": pick(False, False, True)}
        rows |= pick({}, {}, {"covariates": g.normal(size=(n, 2))})
    if call == "autocorrelation_test":
        keywords |= {"lags": pick(1, [1, 2], [1, 3])}
    if call == "regression_test":
        columns = pick(1, 1, 1, 2, 9 if n > 12 else 1)
        far = g.lognormal(sigma=1.5, size=n)
        rows["x"] = np.c_[pick(rows["group"], rows["other"], far), g.normal(size=(n, columns - 1))]
        keywords |= {"each": columns > 1 and pick(True, True, False)}
        keywords |= {"errors": pick("exchangeable", "exchangeable", "symmetric")}
        rows |= pick({}, {"covariates": g.normal(size=(n, pick(1, 5))) + rows["x"][:, :1]})
        levels = g.integers(0, [pick(3, n // 4), pick(2, n // 6)], (n, 2))
        rows |= pick({}, {}, {"absorb": levels[:, 0]}, {"absorb": levels})
        if columns > 1 and not keywords["each"]:
            keywords |= {"confidence_level": None, "alternative": None}
    if call == "anova_test":
        at, within = np.arange(n), pick(0, 1) and "clusters" not in rows and "strata" not in rows
        rows |= {
            "a": np.array([*"pqq"])[at // 2 % 3],
            "b": np.array([*"uv"])[at % 2],
            "id": at // 2,
        }
        keywords |= {"formula": pick("a * b", "a + b", "b" if within else "a + c")}
        keywords |= {"subject": "id" if within else None}
    if gaps := pick(0, 0, 1, 2):
        missing = g.random((n, 1 if gaps == 1 else width)) < pick(0.02, 0.12)
        if call == "autocorrelation_test" or keywords.get("blocks"):
            missing = np.arange(n)[:, None] < missing.sum(axis=0)
        y, keywords["nan_policy"] = np.where(missing, np.nan, y), "omit"
    return Case(call, y, tuple(map(str, kinds)), rows, keywords).given()

"""Runs `compare`: each pair of groups by itself, and then one adjustment across them all.

Only a pair's own rows are relabelled, so a third group's effect or variance can't reach its test.
A group has the same bootstrap resamples in all its pairs, which gives their joint distribution.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from reshuffle._arrays import Array, Integers, as_float, namespace
from reshuffle._backends import CPU, Segments
from reshuffle._backends.selection import Placement
from reshuffle._design import Design
from reshuffle._drivers.estimates import Bootstrapped, run_bootstrap
from reshuffle._drivers.families import Tested, adjusted_fields, by_maxima
from reshuffle._drivers.outputs import Outputs, described, each_usable
from reshuffle._drivers.tests import run_test
from reshuffle._errors import DesignError
from reshuffle._inference.agreement import agreeing
from reshuffle._inference.bootstrap import Confidence
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.options import Options
from reshuffle._inputs.variables import Variables
from reshuffle._results import ComparisonResult, ConfidenceInterval, PermutationTestResult
from reshuffle._statistics.estimators.comparison import Comparison
from reshuffle._statistics.estimators.covariates import Adjusted

# The fields that have an entry for each contrast.
STACKED = (
    "estimate", "confidence_interval", "standard_error", "bias", "bootstrap_distribution",
    "pvalue", "pvalue_interval", "adjusted_pvalue", "adjusted_interval",
    "group_estimate", "baseline_estimate", "group_size", "baseline_size",
)  # fmt: skip


class Groups:
    """Some features' rows in every group, from which each pair's are taken."""

    def __init__(self, data: CompleteCases, covariates: Variables | None) -> None:
        self._data, groups = data, Segments(CPU, data.design.groups, len(data.design.sizes))
        self.adjusted = None
        self._rows: list[Integers] = []
        if covariates or groups.count > 2:
            self._rows = np.split(groups.order, groups.bounds[1:-1])
        if covariates:
            columns = covariates.columns(slice(None) if data.rows is None else data.rows)
            self.adjusted = Adjusted(data, columns, self._rows)

    def pair(self, first: int, second: int, *, relative: bool, raw: bool = False) -> CompleteCases:
        """As a table of two groups, of which the second is the baseline. `raw` is not adjusted."""
        data, backend = self._data, self._data.backend
        if not self._rows:
            return data
        rows = np.concatenate([self._rows[first], self._rows[second]])
        if self.adjusted and not raw:
            arrays = self.adjusted.pair(first, second, relative=relative)
        else:
            rows.sort(kind="stable")
            arrays = [backend.xp.take(x, backend.asarray(rows), axis=-1) for x in data.arrays]
        design = data.design.select(rows)
        sizes, labels = (design.sizes[first], design.sizes[second]), 1 * (design.groups == second)
        design = replace(design, sizes=sizes, labels=labels)
        rows = rows if data.rows is None else data.rows[rows]
        return replace(data, arrays=arrays, design=design, rows=rows)


class Pair(NamedTuple):
    run: Bootstrapped
    test: PermutationTestResult | None


def _arrived(x: Any, placement: Placement) -> Array:
    return placement.arrive(np.asarray(x) if isinstance(x, np.generic) else x)


def _columns(values: Any, run: Bootstrapped) -> list[Array]:
    """A result's field as the run has its own: for each of its cases, (outputs · features, 1)."""
    return run.outputs.split(as_float(_arrived(values, run.outputs.placement)))


def _larger(
    first: PermutationTestResult, second: PermutationTestResult, flags: Any, run: Bootstrapped
) -> PermutationTestResult:
    """The first test, with the larger of the two's p-values where the `flags` are 1."""
    xp, marked = run.outputs.placement.backend.xp, _columns(flags, run)

    def larger(a: Any, b: Any) -> Any:
        each = zip(_columns(a, run), _columns(b, run), marked, strict=True)
        return run.outputs.values([xp.where((flag > 0) & (y > x), y, x) for x, y, flag in each])

    fields = {"pvalue": larger(first.pvalue, second.pvalue)}
    fields["pvalue_interval"] = ConfidenceInterval(
        *map(larger, first.pvalue_interval, second.pvalue_interval)
    )
    if first.adjusted_pvalue is not None:
        fields["adjusted_pvalue"] = larger(first.adjusted_pvalue, second.adjusted_pvalue)
    return replace(first, null_distribution=None, **fields)


def _stacked(each: Sequence[Any], placement: Placement) -> Any:
    if any(x is None for x in each):
        return None
    if isinstance(each[0], ConfidenceInterval):
        return ConfidenceInterval(*(_stacked(x, placement) for x in zip(*each, strict=True)))
    return placement.depart(placement.backend.xp.stack([_arrived(x, placement) for x in each]))


@dataclass(frozen=True)
class Experiment:
    estimator: Comparison
    confidence: Confidence
    options: Options
    title: str
    # The groups' labels, and each contrast's group and baseline among them.
    levels: Sequence[Any]
    contrasts: Sequence[tuple[int, int]]
    relative: bool

    def _agreeing(self, run: Bootstrapped, p: Array) -> Bootstrapped:
        asked, backend = self.confidence, run.outputs.placement.backend
        summaries = []
        for x, own in zip(run.summaries, _columns(p, run), strict=True):
            low, high = agreeing(
                [x.estimate, x.low, x.high, own], asked.level, asked.alternative, backend,
                relative=self.relative,
            )  # fmt: skip
            summaries.append(x._replace(low=low, high=high))
        return run._replace(summaries=summaries)

    def _near_poles(
        self, tested: PermutationTestResult, cases: Sequence[CompleteCases], run: Bootstrapped
    ) -> PermutationTestResult:
        """Where a divisor's sign is in doubt, so is the effect's. The interval's p must pass."""
        xp = run.outputs.placement.backend.xp
        flags = [xp.isinf(x.low) & xp.isinf(x.high) for x in run.summaries]
        if not any(map(xp.any, flags)):
            return tested
        asked = replace(self.confidence, inverted=True, margins=False)
        own = run_bootstrap(cases, self.estimator, asked, self.options, self.title)
        p = own.outputs.values([x.pvalue for x in own.summaries])
        fields = {"pvalue": p, "pvalue_interval": (p, p), "adjusted_pvalue": p}
        second = replace(tested, null_distribution=None, **fields)
        if not by_maxima(self.options):  # That adjustment is made again, from the larger values.
            tested = replace(tested, null_distribution=None, adjusted_pvalue=None)
        return _larger(tested, second, run.outputs.values([*map(as_float, flags)]), run)

    def _pair(self, groups: Sequence[Groups], contrast: tuple[int, int]) -> Pair:
        test, alone = self.estimator.test(), len(self.contrasts) == 1
        cases = [x.pair(*contrast, relative=self.relative) for x in groups]
        asked = replace(self.confidence, inverted=not test, margins=by_maxima(self.options))
        run = run_bootstrap(
            cases, self.estimator, asked, self.options, self.title, runs=len(self.contrasts)
        )
        if not test:
            return Pair(run, None)
        options = replace(self.options, keep_distribution=False)
        options.adjust = options.adjust if alone else None
        # No lift is no difference. Values adjusted for the estimated lift would blunt the test.
        again = self.relative and any(x.adjusted for x in groups)
        plain = [x.pair(*contrast, relative=False) for x in groups] if again else cases
        tested = run_test(plain, Design.relabelling, test, options, self.title)
        few = [x.adjusted.few_events(*contrast) for x in groups if x.adjusted]
        if any(namespace(x).any(x) for x in few):
            raw = [x.pair(*contrast, relative=False, raw=True) for x in groups]
            second = run_test(raw, Design.relabelling, test, options, self.title)
            flags = Outputs(cases, cases[0].shape).values([*map(as_float, few)])
            tested = _larger(tested, second, flags, run)
        if self.estimator.divides and "unbounded" in run.result.method:
            tested = self._near_poles(tested, cases, run)
        with np.errstate(all="ignore"):
            return Pair(run if asked.method else self._agreeing(run, tested.pvalue), tested)

    def _each_pair(self, groups: Sequence[Groups]) -> list[Pair]:
        pairs = []
        for contrast in self.contrasts:
            try:
                pairs.append(self._pair(groups, contrast))
            except ValueError as error:
                if len(self.contrasts) > 1 and type(error) in (ValueError, DesignError):
                    first, second = (self.levels[at] for at in contrast)
                    error.add_note(f"This was in comparing {first!r} with {second!r}.")
                raise
        return pairs

    def _tested(self, pairs: Sequence[Pair]) -> Tested | None:
        each, sides = [], 2 if self.options.alternative == "two-sided" else 1
        xp, adjusted = pairs[0].run.outputs.placement.backend.xp, None
        for run, test in pairs:
            if test is None:
                return None
            p = xp.concat(_columns(test.pvalue, run))
            each.append((p, xp.full_like(p, 0 if test.exact else sides / (test.n_resamples + 1))))
            if test.adjusted_pvalue is not None:
                adjusted = xp.concat(_columns(test.adjusted_pvalue, run))
        p, resolution = map(xp.concat, zip(*each, strict=True))
        return Tested(p, resolution, adjusted, self.estimator.divides)

    def _fields(self, pair: Pair, inference: dict[str, Any]) -> dict[str, Any]:
        (run, test), outputs = pair, pair.run.outputs
        ends = (outputs.values([x[at] for x in run.summaries]) for at in (1, 2))
        fields = vars(run.result) | {"adjusted_pvalue": None} | inference
        fields |= {"confidence_interval": ConfidenceInterval(*ends)}
        fields |= {"pvalue_interval": test and test.pvalue_interval}
        backend = outputs.placement.backend
        for at, side in enumerate(("group", "baseline")):
            values = [x[:, at : at + 1] for x in run.sides]
            each = zip(values, run.designs, strict=True)
            sizes = [backend.xp.full_like(x, float(design.sizes[at])) for x, design in each]
            fields[f"{side}_estimate"] = outputs.values(values)
            fields[f"{side}_size"] = outputs.values(sizes, counts=True)
        return fields

    def run(self, cases: Sequence[CompleteCases], covariates: Variables | None) -> ComparisonResult:
        placement = cases[0].samples.placement
        with placement.active():
            with np.errstate(all="ignore"):
                cases, groups = each_usable(cases, lambda data: Groups(data, covariates))
            pairs = self._each_pair(groups)
            asked = replace(self.confidence, inverted=pairs[0].test is None)
            runs, tested = [x.run for x in pairs], self._tested(pairs)
            inference, about = adjusted_fields(
                runs, asked, self.options, tested, relative=self.relative
            )
            each = [*map(self._fields, pairs, inference)]
            fields, test = each[0], pairs[0].test
            group, baseline = (
                tuple(self.levels[at] for at in side) for side in zip(*self.contrasts, strict=True)
            )
            if len(each) == 1:
                group, baseline, names = group[0], baseline[0], (group[0], baseline[0])
                if test:
                    about |= {"least_pvalue": test.about.least_pvalue, "guard": test.about.guard}
                if test and test.adjusted_pvalue is not None and not by_maxima(self.options):
                    fields["adjusted_pvalue"] = test.adjusted_pvalue
            else:
                fields |= {name: _stacked([x[name] for x in each], placement) for name in STACKED}
                methods = {name for x in each for name in x["method"].split(" or ")}
                fields["method"], names = " or ".join(sorted(methods)), ("group", "baseline")
                about |= {"leading": ("contrast", tuple(map("{} vs {}".format, group, baseline)))}
                about |= {"data": described([x.design for x in cases])}
        label = f"{names[0]} {self.estimator.relation} {names[1]}"
        label += f", relative to {names[1]}" * self.relative
        label += ", adjusted for covariates" * bool(covariates)
        return ComparisonResult(
            **fields | {"about": replace(fields["about"], estimate_label=label, **about)},
            exact=all(x.test is not None and x.test.exact for x in pairs),
            group=group, baseline=baseline, relative=self.relative,
        )  # fmt: skip

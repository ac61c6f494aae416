"""The statistics of `regression_test`."""

from dataclasses import dataclass, replace

import numpy as np

from reshuffle._design import Design
from reshuffle._errors import DesignError
from reshuffle._inputs.missing import CompleteCases
from reshuffle._inputs.variables import NO_VARIABLES, Variables
from reshuffle._plans import Resampler
from reshuffle._statistics.regression.linear import Linear, Scaling
from reshuffle._statistics.regression.model import linear_model
from reshuffle._statistics.rounding import standardise
from reshuffle._statistics.tiles import Binder, FastTest


@dataclass(frozen=True, kw_only=True)
class Regression(FastTest):
    scaling: Scaling
    # Its name for several tested columns.
    joint_label: str
    estimate_label: str | None = "coefficient"
    tested: Variables = NO_VARIABLES
    covariates: Variables = NO_VARIABLES
    # Whether the errors are taken as symmetric, and not as exchangeable.
    symmetric: bool = False

    def of(self, tested: Variables, covariates: Variables, *, symmetric: bool) -> "Regression":
        several = len(tested.columns(~(tested.gaps | covariates.gaps))) > 1
        label = self.joint_label if several else self.label
        return replace(
            self, tested=tested, covariates=covariates, symmetric=symmetric, label=label,
            upper_tail=several,
        )  # fmt: skip

    def labels(self, design: Design) -> tuple[str, str | None]:
        clustered = "cluster-robust " + ("Wald statistic" if self.upper_tail else "t")
        return self.label if design.clusters is None else clustered, self.estimate_label

    def uses_blas(self, design: Design) -> bool:
        return True

    def binder(self, data: CompleteCases, resampler: Resampler) -> Binder:
        tested, design, order = self.tested, data.design, resampler.units.rows
        rows = np.arange(design.n) if data.rows is None else data.rows
        if order is not None:
            rows, design = rows[order], design.select(order)
        complete = ~(tested.gaps | self.covariates.gaps)
        if len(columns := tested.columns(rows)) < len(tested.columns(complete)):
            raise DesignError("A level of `x` has no observations.")
        stratified, clustered = design.strata is not None, design.clusters is not None
        model = linear_model(
            columns, self.covariates.columns(rows), design.strata, design.clusters,
            flips=self.symmetric or clustered,
            collinear=(
                f"`x` is constant{' within every stratum' * stratified}, or collinear with the "
                "covariates or itself, so its effect can't be told from theirs. Drop the "
                f"column{', or the `strata`,' * stratified} that it repeats."
            ),
        )  # fmt: skip
        scaling = self.scaling.with_clusters if clustered else self.scaling
        linear = Linear(model, scaling, resampler, per_column=scaling is Scaling.CLASSICAL)
        strata = design.by_stratum(data.backend)
        return lambda y: linear(standardise(resampler.in_order(*y), strata=strata))


STATISTICS = {
    "robust": Regression(
        label="robust t", joint_label="robust Wald statistic", scaling=Scaling.ROBUST
    ),
    "t": Regression(label="t", joint_label="F", scaling=Scaling.CLASSICAL),
}

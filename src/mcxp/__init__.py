"""Fast Monte Carlo estimates and bootstrap intervals on NumPy, CuPy and JAX."""

import importlib
from typing import Any

from ._backends import BackendError, backends, use_backend
from ._bootstrap.bootstrap import bootstrap
from ._bootstrap.result import BootstrapResult
from ._checks import ConvergenceWarning, DegenerateDataWarning, McxpWarning, ModelError
from ._estimators.integrate import integrate
from ._estimators.pi import pi
from ._estimators.plan import Plan, plan
from ._estimators.sample_size import sample_size
from ._estimators.sensitivity import sensitivity
from ._estimators.simulate import sample, simulate
from ._random.distributions import (
    PERT,
    Bernoulli,
    Beta,
    Binomial,
    Choice,
    Compound,
    Exponential,
    FromScipy,
    Gamma,
    LogNormal,
    MultivariateNormal,
    Normal,
    Permutation,
    Poisson,
    Process,
    StudentT,
    Triangular,
    Uniform,
    Weibull,
    correlated,
)
from ._run.checkpoint import CheckpointError
from ._run.progress import Interrupted
from ._stats.estimate import Estimate
from ._stats.histogram import Histogram
from ._stats.result import ConfidenceInterval
from ._stats.sensitivity import Sensitivity

__version__ = "0.2.0"

__all__ = [
    "PERT",
    "BackendError",
    "Bernoulli",
    "Beta",
    "Binomial",
    "BootstrapResult",
    "CheckpointError",
    "Choice",
    "Compound",
    "ConfidenceInterval",
    "ConvergenceWarning",
    "DegenerateDataWarning",
    "Estimate",
    "Exponential",
    "FromScipy",
    "Gamma",
    "Histogram",
    "Interrupted",
    "LogNormal",
    "McxpWarning",
    "ModelError",
    "MultivariateNormal",
    "Normal",
    "Permutation",
    "Plan",
    "Poisson",
    "Process",
    "Sensitivity",
    "StudentT",
    "Triangular",
    "Uniform",
    "Weibull",
    "backends",
    "bootstrap",
    "correlated",
    "integrate",
    "pi",
    "plan",
    "sample",
    "sample_size",
    "sensitivity",
    "simulate",
    "use_backend",
]  # fmt: skip
_SUBMODULES = ("plot", "scipy", "statistics")


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:  # on first use, since what they need is optional or slow to import
        return importlib.import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

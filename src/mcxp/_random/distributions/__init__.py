"""The distributions that inputs may have."""

from .choice import Choice, Permutation
from .continuous import Exponential, LogNormal, Normal, Triangular, Uniform, Weibull
from .copula import correlated
from .counts import Bernoulli, Binomial, Poisson, binomial, poisson
from .from_scipy import FromScipy, as_distribution, is_scipy
from .gamma import PERT, Beta, Gamma, StudentT
from .multivariate import MultivariateNormal
from .process import Compound, Process

__all__ = [
    "PERT", "Bernoulli", "Beta", "Binomial", "Choice", "Compound", "Exponential", "FromScipy",
    "Gamma", "LogNormal", "MultivariateNormal", "Normal", "Permutation", "Poisson", "Process",
    "StudentT", "Triangular", "Uniform", "Weibull", "as_distribution", "binomial", "correlated",
    "is_scipy", "poisson",
]  # fmt: skip

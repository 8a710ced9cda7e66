"""The textbook's sample size for a mean or a proportion."""

from __future__ import annotations

import math

from .. import _checks as check
from .._messages import arg, say
from .._stats.quantiles import critical
from .._stats.stopping import Tolerance


def sample_size(
    *,
    sd: float | None = None,
    proportion: float | None = None,
    atol: float | None = None,
    rtol: float | None = None,
    mean: float | None = None,
    confidence_level: float = 0.95,
) -> int:
    """The samples that the central limit theorem asks for: ⌈(z · sd / tolerance)²⌉.

    Parameters
    ----------
    sd : float, optional
        The standard deviation of one observation. Give this or `proportion`.
    proportion : float, optional
        The expected proportion; 0.5 is the safe guess.
    atol, rtol : float, optional
        The interval's half-width may be ``max(atol, rtol * |mean|)``.
    mean : float, optional
        The expected mean, which `rtol` needs along with `sd`.
    confidence_level : float

    Returns
    -------
    int

    Examples
    --------
    >>> sample_size(sd=15, atol=2)
    217
    >>> sample_size(proportion=0.5, atol=0.03, confidence_level=0.9)
    752
    """
    if (sd is None) == (proportion is None):
        raise ValueError(say("give exactly one of ", arg("sd"), " and ", arg("proportion")))
    tolerance = Tolerance.of(atol, rtol, check.fraction("confidence_level", confidence_level))
    if tolerance is None:
        needs = "a sample size needs a tolerance; give "
        raise ValueError(say(needs, arg("atol"), ", ", arg("rtol"), " or both"))
    if proportion is not None:
        if mean is not None:
            unused = " is not used with a proportion, which is its own mean; leave it out"
            raise ValueError(say(arg("mean", mean), unused))
        mean = check.fraction("proportion", proportion)
        sd = math.sqrt(mean * (1 - mean))
    if tolerance.rtol and mean is None:
        remedy = say("; give ", arg("mean", shown=""), ", or use ", arg("atol"))
        raise ValueError(say(arg("rtol", rtol), " is relative to the mean", remedy))
    bound = float(tolerance.bound(0.0 if mean is None else check.number("mean", mean)))
    if not bound:
        remedy = say(" is zero and can never be met; give ", arg("atol"))
        raise ValueError(say(arg("rtol", rtol), " of ", arg("mean", 0), remedy))
    root = critical(tolerance.confidence_level) * check.positive("sd", sd, or_zero=True) / bound
    if root > 1e150:
        small = f"a tolerance of {bound:g} is too small beside "
        raise ValueError(say(small, arg("sd", sd), "; loosen it"))
    return max(1, math.ceil(root * root))

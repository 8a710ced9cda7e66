"""The peers of importance sampling and VEGAS. Each returns a value and its 95% half-width."""

import numpy as np
from method_cases import peak

Z95 = 1.959964


def _terms(template, size):
    return [template.format(k) for k in range(size)]


#: The margins of `method_cases.RARE`, in the language that OpenTURNS compiles.
FORMULAS = {
    "Sum of 100 normals > 60": f"60 - ({' + '.join(_terms('x{}', 100))})",
    "Sum of 2 normals > 7": "7 - x0 - x1",
    "Four branches": "min(6 + 0.1*(x0-x1)^2 - abs(x0+x1)/sqrt(2), 6.2 - abs(x0-x1)/sqrt(2))",
    "abs(x·y) > 12.5": "12.5 - abs(x0*x1)",
    "10 squares > 60": f"60 - ({' + '.join(_terms('x{}^2', 10))})",
    "Largest of 20 normals > 5.5": f"5.5 - max({', '.join(_terms('x{}', 20))})",
    "Sum of 20 exponentials > 55": f"55 - ({' + '.join(_terms('x{}', 20))})",
    "Two modes, one steep": "min(0.2*(5.5-x0), 3*(5-x1))",
}


def _event(name, size, seed):
    import openturns as ot

    ot.Log.Show(ot.Log.NONE)
    ot.RandomGenerator.SetSeed(seed)
    exponential = "exponentials" in name
    inputs = ot.JointDistribution([ot.Exponential()] * size) if exponential else ot.Normal(size)
    margin = ot.SymbolicFunction(_terms("x{}", size), [FORMULAS[name]])
    output = ot.CompositeRandomVector(margin, ot.RandomVector(inputs))
    return ot, ot.ThresholdEvent(output, ot.Less(), 0.0), inputs


def _interval(algorithm):
    algorithm.run()
    result = algorithm.getResult()
    return result.getProbabilityEstimate(), Z95 * result.getStandardDeviation()


def form(name, size, rtol, seed=1):
    """OpenTURNS: the likeliest failure by FORM, then importance sampling around it."""
    ot, event, inputs = _event(name, size, seed)
    solver = ot.AbdoRackwitz()
    solver.setStartingPoint(inputs.getMean() + ot.Point(np.linspace(0.5, 0.6, size)))
    solver.setCheckStatus(False)
    search = ot.FORM(solver, event)
    search.run()
    sampling = ot.PostAnalyticalImportanceSampling(search.getResult())
    sampling.setBlockSize(1000)
    sampling.setMaximumOuterSampling(round(0.4 / rtol**2))
    sampling.setMaximumCoefficientOfVariation(rtol / Z95)
    return _interval(sampling)


def subset(name, size, samples, seed=1):
    """OpenTURNS' subset sampling, with about `samples` at each level."""
    ot, event, _ = _event(name, size, seed)
    sampling = ot.SubsetSampling(event)
    sampling.setConditionalProbability(0.1)
    sampling.setBlockSize(100)
    sampling.setMaximumOuterSampling(max(samples // 1000, 1) * 10)
    return _interval(sampling)


def vegas_peak(size, atol, seed=1):
    """The `vegas` package: it adapts, then averages new iterations until they are tight enough."""
    import gvar
    import vegas

    gvar.ranseed(seed)
    f, integrator = vegas.lbatchintegrand(peak), vegas.Integrator(size * [[0, 1]])
    each = int(np.clip(0.005 / atol**2, 2e4, 5e5))
    integrator(f, nitn=8, neval=max(each // 10, 1e4))
    result = integrator(f, nitn=1000, neval=each, alpha=0.2, atol=atol / Z95)
    return result.mean, Z95 * result.sdev

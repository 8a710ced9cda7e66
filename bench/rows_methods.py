"""Time to a tolerance on Gaussian peaks and rare events, pilots included.

A row's size is the inverse square of its tolerance, so that a slow peer runs a looser one.
"""

from harness import Race, row
from method_cases import INTEGRALS, RARE
from method_peers import FORMULAS, form, subset, vegas_peak

GROUP = "Time to a tolerance"
#: Events with one likeliest failure, for which FORM with importance sampling is right.
ONE_MODE = ("Sum of 100 normals > 60", "Sum of 2 normals > 7")
SUBSET_VALUES = 40_000  # coordinates at each level, in the part that subset sampling runs


def peaked(name, case):
    part = {4: 1, 6: 0.25, 8: 0.15}[case.size]
    ours = lambda size: case.run(method="vegas", atol=size**-0.5, rng=1)
    peers = {"vegas": lambda size: vegas_peak(case.size, size**-0.5)[0]}
    row(GROUP, f"{name}, to 10⁻⁴", target=20)(
        lambda: Race(10**8, ours, peers, {"vegas": part}, False)
    )


def rare(name, case):
    ours = lambda size: case.run(method="importance", rtol=size**-0.5, rng=1)

    @row(GROUP, f"{name}, to 1%", target=20)
    def _():
        # Its own error bar says how many samples it would need.
        samples = max(SUBSET_VALUES // case.size, 2000)
        value, half = subset(name, case.size, samples)
        part = max(round(10**4 * (0.01 * value / half) ** 2), 1) / 10**4
        peer = lambda size: subset(name, case.size, round(samples * min(size / 10**4 / part, 1)))[0]
        return Race(10**4, ours, {"OpenTURNS subset": peer}, {"OpenTURNS subset": part}, False)

    if name in ONE_MODE:
        peers = {"OpenTURNS FORM": lambda size: form(name, case.size, size**-0.5)[0]}
        parts = {"OpenTURNS FORM": 0.25 if case.size > 20 else 1}
        row(GROUP, f"{name}, to 1%, against FORM", target=2)(
            lambda: Race(10**4, ours, peers, parts)
        )


for name, case in INTEGRALS.items():
    if name.startswith("Peak"):
        peaked(name, case)
for name in FORMULAS:
    rare(name, RARE[name])

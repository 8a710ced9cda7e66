"""How many turns does a small game of snakes and ladders take, and is it better to go first?

Usage: python snakes_and_ladders.py [GAMES]
"""

import sys

import numpy as np

import mcxp

GOAL = 30
JUMPS = {3: 22, 5: 8, 11: 26, 20: 29, 17: 4, 19: 7, 21: 9, 27: 1}
LANDS_ON = np.array([JUMPS.get(square, square) for square in range(GOAL + 1)])


def turn(square, die):
    return {"square": LANDS_ON[np.minimum(square + die, GOAL)]}


def game(first, second):
    return {"turns": first["steps"], "first wins": first["steps"] <= second["steps"]}


player = mcxp.Process(
    turn,
    start={"square": 0},
    draws={"die": mcxp.Choice(range(1, 7))},
    until=lambda square: square == GOAL,
    steps=10_000,
)
n = float(sys.argv[1]) if len(sys.argv) > 1 else 1e6
result = mcxp.simulate(game, {"first": player, "second": player}, n, rng=1)
print(f"Turns to finish: {result['turns'].value:.3f}")
print(f"First player wins: {result['first wins'].value:.4f}")

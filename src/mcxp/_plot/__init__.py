"""The parts from which `mcxp.plot` builds its pictures."""

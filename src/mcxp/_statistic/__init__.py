"""A user's statistic as leaves, which are sums and quantiles of rows, and a formula of them."""

from .formula import Formula, Leaf
from .function import Signature, Statistic
from .tracing import ColumnType, Table, trace

__all__ = ["ColumnType", "Formula", "Leaf", "Signature", "Statistic", "Table", "trace"]

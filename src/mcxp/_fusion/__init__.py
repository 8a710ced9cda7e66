"""Trace array code into a graph, then replay it or write it as an LLVM or CUDA kernel."""

from . import functions  # registers NumPy's functions with Traced
from .batch import Batch
from .expand import Macro
from .graph import (
    BOOL,
    F32,
    F64,
    I64,
    U64,
    Array,
    Code,
    DType,
    Host,
    Node,
    Program,
    Step,
    freeze,
    thaw,
)
from .private import private
from .replay import evaluator
from .traced import Traced, tnp
from .tracing import Untraceable, record
from .vector_math import polynomial

__all__ = [
    "BOOL", "F32", "F64", "I64", "U64", "Array", "Batch", "Code", "DType", "Host",
    "Macro", "Node",
    "Program", "Step", "Traced", "Untraceable", "evaluator", "freeze", "functions", "polynomial",
    "private", "record", "thaw", "tnp",
]  # fmt: skip

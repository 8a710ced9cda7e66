"""Arithmetic as LLVM text, on scalars and on vectors of a fixed number of lanes."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from .expand import spelling
from .graph import BOOL, F32, F64, DType
from .lower import Value, Writer, inline

_UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 2000}'


def scalar_type(dtype: DType) -> str:
    return {F64: "double", F32: "float", BOOL: "i1"}.get(dtype) or f"i{8 * dtype.itemsize}"


def _conversion(source: DType, target: DType) -> str:
    grows = target.itemsize > source.itemsize or source == BOOL
    if source.kind == "f":
        return ("fpext" if grows else "fptrunc") if target.kind == "f" else "saturate"
    if target.kind == "f":
        return "sitofp" if source.kind == "i" else "uitofp"
    if grows:
        return "sext" if source.kind == "i" else "zext"
    return "trunc" if target.itemsize < source.itemsize else "bitcast"


class ValueWriter(Writer):
    """The part of a writer that needs no memory."""

    target = "llvm"

    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.head: list[str] = []  # once for each job
        self.lines: list[str] = []
        self.functions: dict[str, str] = {}
        self.splats: dict[str, str] = {}
        self.names, self.block = 0, "%body"

    # Text

    def _name(self) -> str:
        self.names += 1
        return f"%v{self.names}"

    def _do(self, *statements: str) -> None:
        (self.head if self.hoisting else self.lines).extend(statements)

    def _let(self, expression: str) -> str:
        name = self._name()
        self._do(f"{name} = {expression}")
        return name

    def _label(self, block: str) -> None:
        self._do(f"{block[1:]}:")
        self.block = block

    def _type(self, dtype: DType, varies: bool = True) -> str:
        return f"<{self.lanes} x {scalar_type(dtype)}>" if varies else scalar_type(dtype)

    def _value(self, expression: str, dtype: DType, varies: bool) -> Value:
        return self._known(self._let(expression), dtype, varies)

    def _known(self, name: str, dtype: DType, varies: bool) -> Value:
        if not varies:  # spread now, where it dominates every use; LLVM drops the unused ones
            kind = self._type(dtype)
            first = self._let(f"insertelement {kind} poison, {scalar_type(dtype)} {name}, i32 0")
            self.splats[name] = self._shuffle(kind, first, "poison", [0] * self.lanes)
        return Value(name, dtype, varies)

    def _shuffle(self, kind: str, a: str, b: str, order: Sequence[int]) -> str:
        mask = ", ".join(f"i32 {k}" for k in order)
        return self._let(f"shufflevector {kind} {a}, {kind} {b}, <{len(order)} x i32> <{mask}>")

    def _text(self, value: Value, varies: bool = True) -> str:
        if value.varies or not varies:
            return value.text
        return self.splats.get(value.text) or f"splat ({scalar_type(value.dtype)} {value.text})"

    def _call(self, name: str, result: str, args: Sequence[tuple[str, str]]) -> str:
        kinds = ", ".join(kind for kind, _ in args)
        self.functions.setdefault(name, f"declare {result} @{name}({kinds})")
        return f"call {result} @{name}({', '.join(f'{kind} {text}' for kind, text in args)})"

    def _suffix(self, dtype: DType, varies: bool = True) -> str:
        element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
        return f"v{self.lanes}{element}" if varies else element

    # Values

    def const(self, value: Any, dtype: DType) -> Value:
        if dtype.kind == "f":
            return Value(f"0x{struct.pack('>d', value).hex()}", dtype, False)
        return Value(str(int(value)), dtype, False)

    def op(self, name: str, dtype: DType, args: Sequence[Value], attr: Any = None) -> Value:
        varies = any(arg.varies for arg in args)
        if name == "rarely":
            return self._rarely(args, attr)
        if name == "where" and varies and not args[0].varies:
            kind, (_, a, b) = self._type(dtype), map(self._text, args)
            return self._value(f"select i1 {args[0].text}, {kind} {a}, {kind} {b}", dtype, True)
        typed = [(self._type(arg.dtype, varies), self._text(arg, varies)) for arg in args]
        texts, kind, result = [text for _, text in typed], typed[-1][0], self._type(dtype, varies)
        if name == "cast" and dtype == BOOL:
            return self.op("not_equal", BOOL, [args[0], self.const(0, args[0].dtype)])
        if name in ("cast", "bitcast"):
            how = _conversion(args[0].dtype, dtype) if name == "cast" else name
            expression = f"{how} {kind} {texts[0]} to {result}"
            if how == "saturate":  # out of range is undefined, but must not poison the kernel
                how = "fptosi" if dtype.kind == "i" else "fptoui"
                expression = f"freeze {result} {self._let(f'{how} {kind} {texts[0]} to {result}')}"
        elif (form := spelling(name, args, "llvm")) is None:
            expression = self._subroutine(name, args[0].dtype, varies, typed)
        elif form.startswith("llvm."):
            expression = self._call(f"{form}.{self._suffix(dtype, varies)}", result, typed)
        elif form.startswith("c."):
            expression = self._library(form[2:], dtype, varies, typed)
        elif "{" in form:
            expression = form.format(*texts, T=kind, B=self._type(BOOL, varies))
        else:
            expression = f"{form} {kind} {', '.join(texts)}"
        return self._value(expression, dtype, varies)

    @contextmanager
    def _function(self, name: str, kind: str, arity: int) -> Iterator[list[str]]:
        """Write a function aside; the caller ends it with a ``ret``."""
        outer = self.lines, self.block, self.hoisting
        self.lines, self.block, self.hoisting = [], "%entry", False
        args = [self._name() for _ in range(arity)]
        yield args
        signature = f"{kind} @{name}({', '.join(f'{kind} {arg}' for arg in args)})"
        self.functions[name] = "\n".join([f"define {signature} #0 {{", "entry:", *self.lines, "}"])
        self.lines, self.block, self.hoisting = outer

    def _subroutine(self, op: str, dtype: DType, varies: bool, typed: list[Any]) -> str:
        """A call to one shared copy of a long function, which keeps a large kernel small."""
        name, kind = f"mcxp.{op}.{self._suffix(dtype, varies)}", self._type(dtype, varies)
        if name not in self.functions:
            with self._function(name, kind, len(typed)) as args:
                result = inline(self, op, [self._known(arg, dtype, varies) for arg in args])
                self._do(f"ret {kind} {result.text}")
        return self._call(name, kind, typed)

    def _library(self, function: str, dtype: DType, varies: bool, typed: list[Any]) -> str:
        """A call to the C library, lane by lane."""
        element, kind = scalar_type(dtype), self._type(dtype)
        function += "f" * (dtype == F32)
        if not varies:
            return self._call(function, element, typed)
        if (name := f"mcxp.each.{function}") not in self.functions:
            with self._function(name, kind, len(typed)) as args:
                result = "poison"
                for k in range(self.lanes):
                    lane = [
                        (element, self._let(f"extractelement {kind} {x}, i32 {k}")) for x in args
                    ]
                    value = self._let(self._call(function, element, lane))
                    result = self._let(f"insertelement {kind} {result}, {element} {value}, i32 {k}")
                self._do(f"ret {kind} {result}")
        return self._call(name, kind, typed)

    @contextmanager
    def _seldom(self, condition: str) -> Iterator[None]:
        """Statements that seldom run. Afterwards `_merge` picks between two values."""
        inside, after, before = self._name(), self._name(), self.block
        self._do(f"br i1 {condition}, label {inside}, label {after}, {_UNLIKELY}")
        self._label(inside)
        yield
        self.paths = before, self.block
        self._do(f"br label {after}")
        self._label(after)

    def _merge(self, usual: Value, seldom: Value) -> Value:
        choices = f"[{self._text(usual)}, {self.paths[0]}], [{seldom.text}, {self.paths[1]}]"
        return self._value(f"phi {self._type(usual.dtype)} {choices}", usual.dtype, True)

    def _any(self, conditions: Sequence[Value]) -> str:
        """Whether any of `conditions` holds in any lane."""
        either, *others = conditions
        for other in others:
            either = self.op("bitwise_or", BOOL, [either, other])
        if not either.varies:
            return either.text
        reduce = f"llvm.vector.reduce.or.v{self.lanes}i1"
        return self._let(self._call(reduce, "i1", [(self._type(BOOL), either.text)]))

    def _rarely(self, args: Sequence[Value], function: str) -> Value:
        (rare, usual, *operands), dtype, varies = args, args[1].dtype, args[1].varies
        typed = [(self._type(dtype, varies), self._text(x, varies)) for x in operands]
        if not varies:
            return self._value(self._library(function, dtype, False, typed), dtype, False)
        with self._seldom(self._any([rare])):
            exact = self._value(self._library(function, dtype, True, typed), dtype, True)
            mended = self.op("where", dtype, [rare, exact, usual])
        return self._merge(usual, mended)

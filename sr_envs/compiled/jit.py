"""All that knows about numba: how it sees a `Part`, and how compiled functions are cached."""

from __future__ import annotations

import contextlib
import hashlib
import inspect
import pickle
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, compiler, event
from numba.core.codegen import JITCodeLibrary
from numba.core.ir import SetAttr
from numba.core.registry import cpu_target
from numba.core.typing import templates

from sr_envs.compiled.part import Layout, Part, layout

Function = TypeVar("Function", bound=Callable[..., Any])

PACKAGES = ("sr_envs", "sr_agents")
WORD, DOUBLE, POINTER = ir.IntType(64), ir.DoubleType(), cgutils.voidptr_t
SCALARS = {"bool": types.boolean, "int": types.int64, "float": types.float64}


def helper(function: Function) -> Function:
    """Let compiled code call a plain function. Python can still call it too."""
    return extending.register_jitable(forceinline=True, error_model="numpy")(function)


def compiled(function: Callable[..., Any], part: Part, *arguments: str) -> Callable[..., Any]:
    """Return `function` compiled, with `part` as its first argument.

    `arguments` are the numba names of the other arguments' types, such as "i8". Nothing checks
    their values, and the caller must keep `part` alive.
    """
    return partial(_entry(function, layout(part), arguments), part._address)


@cache
def _entry(function: Callable[..., Any], shape: Layout, arguments: tuple[str, ...]) -> Any:
    part = PartType(shape)
    # numba checks only the file of the cached function, and would run old code after an edit to
    # any other. A name that holds a digest of all the source cannot go stale.
    key = _digest(f"{_source_digest()} {part.name} {arguments}".encode())
    copy = FunctionType(function.__code__, function.__globals__, function.__name__)
    copy.__qualname__ = f"{function.__name__}_{key}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, error_model="numpy")(copy)
    if part.built_in and _is_ours(function):
        with contextlib.suppress(RuntimeError):  # Raised where no cache folder is writable.
            dispatcher.enable_caching()
    signature = (part, *(getattr(types, name) for name in arguments))
    with event.install_listener("numba:compile", _Notice()):
        try:
            return dispatcher.compile(signature)
        except (OSError, EOFError, pickle.UnpicklingError):  # A full disk, or a damaged cache.
            return numba.njit(nogil=True, error_model="numpy")(copy).compile(signature)


class _Notice(event.Listener):
    """Says, once in a process, why the first call is slow."""

    given = False

    def on_start(self, _: Any) -> None:
        if not _Notice.given:
            _Notice.given = True
            print("sr-gym: compiling; this takes a few seconds, once.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


@cache
def _source_digest() -> str:
    root = Path(__file__).parents[2]
    files = sorted(file for package in PACKAGES for file in (root / package).rglob("*.py"))
    return _digest(b"".join(file.read_bytes() for file in files))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _is_ours(definition: Any) -> bool:
    return definition.__module__.partition(".")[0] in PACKAGES


class PartType(types.Type):
    """A pointer to the block of a `Part`."""

    def __init__(self, shape: Layout) -> None:
        self.cls, entries = shape
        self.fields = {name: (_field_type(kind), offset) for name, kind, offset in entries}
        inner = [field for field, _ in self.fields.values() if isinstance(field, PartType)]
        self.built_in: bool = _is_ours(self.cls) and all(field.built_in for field in inner)
        # Two classes of a user's may share a name.
        identity = self.cls.__module__ if _is_ours(self.cls) else id(self.cls)
        super().__init__(f"{self.cls.__name__}_{_digest(f'{identity}{self.fields}'.encode())}")


class StreamType(types.Type):
    """A pointer to the `bitgen_t` of a NumPy generator. Passing numba's own type costs 7 µs."""

    def __init__(self) -> None:
        super().__init__("Stream")


def _field_type(kind: Any) -> Any:
    if isinstance(kind, str):
        return SCALARS.get(kind) or StreamType()
    if isinstance(kind[0], type):
        return PartType(kind)
    return types.Array(numba.from_dtype(np.dtype(kind[0])), kind[1], "C")


extending.register_model(PartType)(extending.models.OpaqueModel)
extending.register_model(StreamType)(extending.models.OpaqueModel)


@extending.unbox(PartType)
def _unbox(_: Any, address: Any, boxer: Any) -> Any:
    return extending.NativeValue(boxer.pyapi.long_as_voidptr(address))


@extending.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = PartType

    def generic_resolve(self, part: PartType, name: str) -> Any:
        if name in part.fields:
            return part.fields[name][0]
        if inspect.isfunction(method := getattr(part.cls, name, None)):
            return types.BoundFunction(_method(method, not _is_ours(part.cls)), part)
        return None


@cache
def _method(method: Callable[..., Any], check_bounds: bool) -> Any:
    """Tell numba how to type and to call `method`."""

    class Template(templates.AbstractTemplate):
        key = (PartType, method)

        def generic(self, args: Any, kws: Any) -> Any:
            if kws:
                raise numba.TypingError(f"give {method.__name__} its arguments by position")
            # Each constant, and each width of integer, would compile a version of its own.
            widened = (types.int64 if isinstance(arg, types.Integer) else arg for arg in args)
            given = (self.this, *map(types.unliteral, widened))
            result = _translated(method, given, check_bounds).signature.return_type
            return templates.signature(result, *given[1:], recvr=self.this)

    @extending.lower_builtin(Template.key, PartType, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = _translated(method, signature.args, check_bounds)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, args)

    return Template


@cache
def _translated(method: Callable[..., Any], arguments: Any, check_bounds: bool) -> Any:
    flags = compiler.Flags()
    flags.forceinline = not hasattr(method, "outlined")
    flags.nrt = flags.no_compile = True
    flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.boundscheck, flags.error_model = check_bounds, "numpy"
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = _Inner(target.codegen(), method.__qualname__)
    result = compiler.compile_extra(typing, target, method, arguments, None, flags, {}, library)
    _refuse_truncation(result.type_annotation)
    return result


def _refuse_truncation(typed: Any) -> None:
    """numba would round a float down to fit an attribute that began as an int, without a word."""
    for block in typed.blocks.values():
        for store in block.find_insts(SetAttr):
            part, value = typed.typemap[store.target.name], typed.typemap[store.value.name]
            is_int = isinstance(part, PartType) and part.fields[store.attr][0] == types.int64
            if is_int and isinstance(value, types.Float):
                raise ValueError(
                    f"self.{store.attr} began as an int, and is given a float: start it at 0.0"
                )


class _Inner(JITCodeLibrary):
    """Code that only other compiled code calls.

    numba would optimise it and make machine code of it, and do so again at each level of a nest
    of methods. Leaving both to the outermost function halves the time to compile.
    """

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _slot(builder: Any, block: Any, offset: int, kind: Any) -> Any:
    word = builder.gep(builder.bitcast(block, WORD.as_pointer()), [WORD(offset)])
    return builder.bitcast(word, kind.as_pointer())


def _fixed(builder: Any, block: Any, offset: int, kind: Any) -> Any:
    """Load a word that only Python changes, so that loops need not load it again."""
    value = builder.load(_slot(builder, block, offset, kind))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@extending.lower_getattr_generic(PartType)
def _get(context: Any, builder: Any, part: PartType, block: Any, name: str) -> Any:
    field, offset = part.fields[name]
    if field == types.float64:
        return builder.load(_slot(builder, block, offset, DOUBLE))
    if field in SCALARS.values():
        word = builder.load(_slot(builder, block, offset, WORD))
        return context.cast(builder, word, types.int64, field)
    if not isinstance(field, types.Array):
        return _fixed(builder, block, offset, POINTER)
    # An array with no owner: there are no reference counts to keep.
    array = context.make_array(field)(context, builder)
    shape = [_fixed(builder, block, offset + 1 + axis, WORD) for axis in range(field.ndim)]
    strides = [WORD(context.get_abi_sizeof(context.get_data_type(field.dtype)))]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    data = _fixed(builder, block, offset, array.data.type)
    context.populate_array(
        array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


@extending.lower_setattr_generic(PartType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    field, offset = signature.args[0].fields[name]
    if field not in SCALARS.values():
        raise numba.TypingError(f"compiled code cannot replace self.{name}: assign to its [:]")
    stored = types.float64 if field == types.float64 else types.int64
    value = context.cast(builder, args[1], signature.args[1], stored)
    builder.store(value, _slot(builder, args[0], offset, value.type))


@extending.intrinsic
def _next_double(_: Any, stream: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # bitgen_t, in NumPy's C API: state, next_uint64, next_uint32, next_double, next_raw.
        function = _fixed(builder, args[0], 3, ir.FunctionType(DOUBLE, [POINTER]).as_pointer())
        return builder.call(function, [_fixed(builder, args[0], 0, POINTER)])

    return types.float64(stream), generate


@extending.overload_method(StreamType, "random", jit_options={"forceinline": True})
def _random(stream: Any) -> Any:
    def random(stream: Any) -> Any:
        return _next_double(stream)

    return random

"""Kernel calls with fixed arguments, made one after another with no Python in between.

The kernels are called by address, so a chain compiles none of them again.
"""

# mypy: allow-untyped-calls, allow-untyped-decorators

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from anydensity._arrays import Call, Ints, kernel
from anydensity._members.calls import Bundle, bundle, opened


class Link:
    """A call, made ready. It keeps its arguments alive, and does not notice one being replaced."""

    def __init__(self, call: Call) -> None:
        self._held: Any = bundle(call.arguments)
        self.addresses = *_addresses(call.kernel, self._held._type), _pointer(self._held)


def chained(links: Iterable[Link]) -> Callable[[], None]:
    """A function that makes the calls in turn. The links must outlive it."""
    return partial(_follow, np.array([link.addresses for link in links], np.int64))


@cache
def _addresses(function: Any, held: Any) -> tuple[int, int]:
    """Of `_unpack` for this type of bundle, and of the kernel for the items in it."""
    return _address(_unpack, (types.int64, held)), _address(function, (*held.field_dict["items"],))


def _address(function: Any, signature: tuple[Any, ...]) -> int:
    function.compile(signature)
    compiled = function.overloads[signature]
    if not isinstance(compiled.signature.return_type, types.NoneType | types.Number):
        raise TypeError(f"{function.__name__} returns more than a chain can discard")
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))


@intrinsic
def _call(_: Any, address: Any, arguments: Any) -> Any:
    """Call the kernel at `address`, which was compiled for exactly these types of arguments."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kinds, convention = tuple(arguments), context.call_conv
        pointer = convention.get_function_type(types.int64, kinds).as_pointer()
        function, values = (
            builder.inttoptr(args[0], pointer),
            cgutils.unpack_tuple(builder, args[1]),
        )
        status, _ = convention.call_function(builder, function, types.int64, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)

    return types.void(types.int64, arguments), emit


@intrinsic
def _as_integer(_: Any, held: Any) -> Any:
    """A bundle of any type is one pointer, which is passed as an integer would be."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = context.get_value_type(types.int64)
        return builder.ptrtoint(builder.extract_value(args[0], 0), whole)

    return types.int64(held), emit


@kernel
def _pointer(held: Bundle) -> Any:
    return _as_integer(held)


@kernel
def _unpack(address: int, held: Bundle) -> None:
    _call(address, opened(held))


@kernel
def _follow(links: Ints) -> None:
    for i in range(len(links)):
        _call(links[i, 0], (links[i, 1], links[i, 2]))

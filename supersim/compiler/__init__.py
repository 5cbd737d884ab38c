"""Turns plain functions into cached machine code with Numba, or runs them as Python to debug."""

from typing import TYPE_CHECKING

from supersim._exports import export_lazily

if TYPE_CHECKING:
    from ._addresses import acquire, call_kernel, release, take, words_at
    from ._atomics import add, claim, exchange
    from ._bytecode import Analysis, analyse
    from ._cache import cache_folder
    from ._checks import checked_rule, places, register
    from ._generated import from_source
    from ._interrupts import Abandoned, abandon_if, poll, stopped_by, timer, watch
    from ._iteration import iteration
    from ._kernels import (
        Body,
        Kernel,
        as_python,
        bind,
        cached,
        engine_kernel,
        identity,
        machine_code,
    )
    from ._lanes import LANES
    from ._lowering import INLINE, either, floor, jitable, lowest_bit, outlined
    from ._numba_internals import python_function
    from ._proxy import (
        BY_ZERO,
        FAULTS,
        PLACES,
        Fault,
        Proxy,
        RuleProxy,
        at,
        checked_law,
        interleave,
        is_users,
        load,
        numbers,
        reload,
        stack_array,
        store,
        unchanging,
        with_own_frame,
    )
    from ._vectors import (
        BITS,
        VECTOR,
        copy_plus,
        count_bits,
        positive_bits,
        prefetch,
        store_together,
    )
    from ._views import Alias, Computed, Constant, Local, Value, View

export_lazily(__name__)

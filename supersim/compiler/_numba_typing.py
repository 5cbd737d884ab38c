"""Spare Numba's front end the work that it repeats or does in vain. This leans on private parts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from types import BuiltinFunctionType, FunctionType, SimpleNamespace
from typing import Any

from numba.core import interpreter, ir, typeinfer, types
from numba.core.targetconfig import ConfigStack
from numba.core.typing.context import BaseContext

_signatures: dict[Any, Any] = {}
#: The options of the function that is being compiled, and the same as text.
_options: list[Any] = [None, ""]
_resolve_call, _resolve_value = BaseContext.resolve_function_type, BaseContext.resolve_value_type
_propagate = typeinfer.ConstraintNetwork.propagate
_list_variables, _post_process = ir.Inst._rec_list_vars, interpreter.Interpreter.post_process
_LEAVES = {str, int, bool, type(None), ir.Loc, ir.UndefinedType, BuiltinFunctionType}


def _key(function: Any, context: Any, args: Any, keywords: Any) -> Any:
    if keywords or not (flags := ConfigStack.top_or_none()):
        return None
    if flags is not _options[0]:
        _options[:] = flags, str(flags._values)
    return function._code, context, _options[1], *[kind._code for kind in args]


def _call_type(self: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Numba tries every template of `+` in turn at each use, and in each round of inference."""
    if (key := _key(self, context, args, keywords)) not in _signatures:
        signature = types.functions.BaseFunction.get_call_type(self, context, args, keywords)
        if key is None or not all(kind.is_precise() for kind in args):
            return signature
        _signatures[key] = signature, self._impl_keys[signature.args], self, tuple(args)
    signature, self._impl_keys[signature.args], *_ = _signatures[key]
    return signature


def _function_type(self: Any, function: Any, args: Any, keywords: Any) -> Any:
    """Numba first looks for a `__call__` among all the attributes that it knows."""
    if type(function) is types.Function and _key(function, self, args, keywords) in _signatures:
        return _call_type(function, self, args, keywords)
    return _resolve_call(self, function, args, keywords)


def _value_type(self: Any, value: Any) -> Any:
    """Numba looks a function up only once it has raised an error for it."""
    is_function = type(value) in (FunctionType, BuiltinFunctionType)
    known = self._lookup_global(value) if is_function else None
    return _resolve_value(self, value) if known is None else known


def _propagate_changes(self: Any, inferer: Any) -> list[Any]:
    """Numba applies every constraint in each round, though its variables may be as they were."""
    if not getattr(inferer.func_ir, "assigns_once", False):
        return _propagate(self, inferer)
    variables, met = inferer.typevars, vars(self).setdefault("met", {})

    def unmet() -> Iterator[Any]:
        for constraint in self.constraints:
            known = met.get(constraint)
            if known is None or any(own.type is not kind for own, kind in known):
                yield constraint
                named = [variables[name] for name in _names(constraint, []) if name in variables]
                is_ready = all(own.type is not None for own in named)
                met[constraint] = [(own, own.type) for own in named] if is_ready else None

    if errors := _propagate(SimpleNamespace(constraints=unmet()), inferer):
        met.clear()
    return errors


def _names(value: Any, found: list[str]) -> list[str]:
    """Of all the variables that a constraint holds, and perhaps some other words."""
    kind = type(value)
    if kind is str or kind is ir.Var:
        found.append(value if kind is str else value.name)
    elif kind is tuple or kind is list:
        for part in value:
            _names(part, found)
    elif kind is dict or kind.__module__ == typeinfer.__name__:
        _names(list((value if kind is dict else vars(value)).values()), found)
    return found


def _variables(self: Any, value: Any) -> list[Any]:
    """Numba makes four slow tests and a list for each name, number and place in a statement."""
    found: list[Any] = []
    for part in value.values() if type(value) is dict else (value,):
        if (kind := type(part)) is ir.Var:
            found.append(part)
        elif kind not in _LEAVES:
            found += _list_variables(self, part)
    return found


def _peepholes(self: Any, peepholes: Any, function: Any) -> Any:
    """They rewrite `try`, `with`, lists, dicts and starred arguments, which few functions have."""
    names = " ".join({step.opname for step in self.bytecode.table.values()})
    is_needed = self.bytecode.exception_entries or re.search("LIST|MAP|DICT|_EX|INTRINSIC", names)
    return _post_process(self, peepholes, function) if is_needed else function


#: An owner, the name of its attribute, and what takes its place while our kernels compile.
OVERRIDES = [
    (types.Function, "get_call_type", _call_type),
    (BaseContext, "resolve_function_type", _function_type),
    (BaseContext, "resolve_value_type", _value_type),
    (typeinfer.ConstraintNetwork, "propagate", _propagate_changes),
    (ir.Inst, "_rec_list_vars", _variables),
    (interpreter.Interpreter, "post_process", _peepholes),
]

"""Compile a helper only as far as its callers need.

Numba would optimise each helper and make machine code of it, though it is only ever linked into
a kernel, where all that is done again.
"""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class HelperPipeline(Compiler):
    """Its function has no Python environment, so it cannot print."""

    def __init__(self, *given: Any) -> None:
        super().__init__(*given)
        self.state.library = _ForLinking(self.state.targetctx.codegen(), "helper")


class _ForLinking(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda *given: None) if self._finalized else self._codegen

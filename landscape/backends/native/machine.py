"""Machine code from LLVM's assembly, through llvmlite."""

import ctypes
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import llvmlite.binding as llvm

from landscape.backends.backend import Unsupported
from landscape.backends.native.assembly import Assembly


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: str

    @cached_property
    def architecture(self) -> str:
        return self.triple.partition("-")[0].replace("arm64", "aarch64")

    @cached_property
    def vector_bytes(self) -> int:
        return 64 if self._has("avx512f") else 32 if self._has("avx2") else 16

    @cached_property
    def has_fma(self) -> bool:
        """The elementary functions rest on it."""
        return self.architecture == "aarch64" or self._has("fma")

    def _has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    def target(self, effort: int) -> llvm.TargetMachine:
        return llvm.Target.from_triple(self.triple).create_target_machine(self.name, self.features, effort, jit=True)


@cache
def host() -> Processor:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def compiled(assembly: Assembly, processor: Processor, effort: int) -> Callable[[int, int], int]:
    """The kernel, which lets go of the GIL. Its code is freed with it."""
    context = llvm.create_context()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(assembly.text, context), processor.target(effort))
    if missing := [name for name in assembly.needs if not llvm.address_of_symbol(name)]:
        _close(engine, context)
        raise Unsupported(f"{missing[0]}, which the C library lacks")
    engine.finalize_object()
    function = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64)(engine.get_function_address("kernel"))
    # Left to the garbage collector, the context could go before the engine that lives in it.
    weakref.finalize(function, _close, engine, context).atexit = False
    return function


def _close(engine: llvm.ExecutionEngine, context: llvm.ContextRef) -> None:
    engine.close()
    context.close()

"""LLVM IR to machine code that is loaded in this process, by way of the disk cache."""

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from sampan.core.code_cache import cached, digest
from sampan.core.system import compiling
from sampan.devices.cpu.isa import Isa

ENTRY = "sampan_entry"  # Each module's functions start with this, and get a unique name here.

_loaded: set[str] = set()


def target_machine(isa: Isa) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target = llvm.Target.from_triple(isa.triple)
    return target.create_target_machine(isa.cpu, isa.features, opt=3, jit=True)


def optimised(source: str, machine: Any) -> Any:
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    # Kernels arrive vectorised and unrolled as they should be; LLVM's own attempts only cost time.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def load(source: str, isa: Isa, suffix: str = "") -> int:
    """The address of the module's function named `ENTRY + suffix`."""
    with compiling:
        key = digest(source, repr(isa), str(llvm.llvm_version_info))
        name = f"sampan_{key}"
        if key not in _loaded:

            def build() -> bytes:
                machine = target_machine(isa)
                return bytes(machine.emit_object(optimised(source.replace(ENTRY, name), machine)))

            _engine(isa).add_object_file(llvm.ObjectFileRef.from_data(cached(key, build)))
            _engine(isa).finalize_object()
            _loaded.add(key)
        return int(_engine(isa).get_function_address(name + suffix))


@cache
def _engine(isa: Isa) -> Any:
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine(isa))
    engine.close = lambda: None  # Workers may be in its code until the process is gone.
    return engine

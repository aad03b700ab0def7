"""A CPU device whose kernels are compiled for ARM, and run under qemu-user."""

import subprocess
from dataclasses import replace
from functools import cache

import llvmlite.binding as llvm
import numpy as np

from sampan.devices.cpu import compiler
from sampan.devices.cpu.device import CpuDevice
from sampan.devices.cpu.isa import ISAS
from sampan.devices.cpu.program import kernel_source

QEMU, ASSEMBLER, LINKER = "qemu-aarch64", "aarch64-linux-gnu-as", "aarch64-linux-gnu-ld"
READ, WRITE, EXIT = 63, 64, 93

SYSTEM = b".global system; system: mov x8, x0; mov x0, x1; mov x1, x2; mov x2, x3; svc 0; ret\n"
RUNTIME = """
declare i64 @system(i64, i64, ptr, i64)
define void @transfer(i64 %number, i64 %file, ptr %memory, i64 %size) {
  br label %loop
loop:
  %done = phi i64 [0, %0], [%more, %loop]
  %at = getelementptr i8, ptr %memory, i64 %done
  %left = sub i64 %size, %done
  %moved = call i64 @system(i64 %number, i64 %file, ptr %at, i64 %left)
  %more = add i64 %done, %moved
  %again = icmp ult i64 %more, %size
  br i1 %again, label %loop, label %end
end:
  ret void
}
define void @step(ptr %kernel, ptr %words, ptr %arrays, ptr %error, i64 %threads) {
  br label %loop
loop:
  %task = phi i64 [-1, %0], [%next, %loop]
  %known = phi i64 [0, %0], [%count, %loop]
  %told = call i64 %kernel(ptr %words, ptr %arrays, ptr %error, i64 %threads, i64 %task)
  %count = add i64 %known, %told
  %next = add i64 %task, 1
  %again = icmp slt i64 %next, %count
  br i1 %again, label %loop, label %end
end:
  ret void
}
"""
# LLVM turns some loops into calls of these.
BYTEWISE = """
define ptr @{name}(ptr %to, {second}, i64 %size) {{
  br label %test
test:
  %i = phi i64 [0, %0], [%next, %body]
  %again = icmp ult i64 %i, %size
  br i1 %again, label %body, label %end
body:
  {byte}
  %at = getelementptr i8, ptr %to, i64 %i
  store volatile i8 %byte, ptr %at
  %next = add i64 %i, 1
  br label %test
end:
  ret ptr %to
}}
"""
COPIED = "%source = getelementptr i8, ptr %from, i64 %i\n%byte = load i8, ptr %source"
LIBRARY = BYTEWISE.format(name="memset", second="i32 %x", byte="%byte = trunc i32 %x to i8") + (
    "".join(BYTEWISE.format(name=x, second="ptr %from", byte=COPIED) for x in ("memcpy", "memmove"))
)


class Arm(CpuDevice):
    def __init__(self, features, folder):
        super().__init__()
        neon = next(isa for isa in ISAS if isa.name == "neon")
        self.isa = replace(neon, cpu="generic", features=features, triple="aarch64-linux-gnu")
        self.multiplies_pairs = self.isa.has("bf16")
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        target = llvm.Target.from_triple(self.isa.triple)
        self.machine = target.create_target_machine("generic", features, 3, "static", "small")
        self.folder, self.assembly = folder, []
        self.compiled = cache(self._compile)
        subprocess.run([ASSEMBLER, "-o", folder / "system"], input=SYSTEM, check=True)

    def _compile(self, kernel):
        name = f"kernel{len(self.assembly)}"
        source = kernel_source(kernel, self.isa).replace(compiler.ENTRY, name)
        self.assembly.append(self.machine.emit_assembly(compiler.optimised(source, self.machine)))
        module = compiler.optimised(source, self.machine)
        (self.folder / name).write_bytes(self.machine.emit_object(module))
        return name

    def link(self, steps):
        named = [(self.compiled(kernel), first_word) for kernel, first_word in steps]
        return lambda *arguments: self._run(named, *arguments)

    def _run(self, steps, tables, words, threads):
        """Its memory is the error words, the kernels' words and every buffer, end to end."""
        given = [x for table in tables for x in table.buffers]
        addresses = np.frombuffer(b"".join(table.addresses for table in tables), np.int64)
        buffers = [x.reshape(-1).view(np.uint8) for x in given]
        parts = [np.zeros(24, np.uint8), np.frombuffer(words, np.uint8), *buffers]
        starts = np.cumsum([0, *(x.size + -x.size % 64 for x in parts)])
        memory = np.zeros(starts[-1], np.uint8)
        for part, start in zip(parts, starts, strict=False):
            memory[start : start + part.size] = part
        places = starts[2:-1] + addresses - [x.ctypes.data for x in given]
        program = self._program(steps, starts[1], places, memory.size, threads)
        command = [QEMU, "-cpu", "max", program]
        after = subprocess.run(command, input=memory.tobytes(), capture_output=True, check=True)
        changed = np.frombuffer(after.stdout, np.uint8)
        assert not changed[:24].any(), "a kernel faulted"
        for buffer, start in zip(buffers, starts[2:], strict=False):
            if (memory[start : start + buffer.size] != changed[start : start + buffer.size]).any():
                buffer[:] = changed[start : start + buffer.size]

    def _program(self, steps, words, places, size, threads):
        def at(offset):
            return f"ptr getelementptr (i8, ptr @memory, i64 {offset})"

        names = sorted({name for name, _ in steps})
        lines = [
            f"@memory = global [{size} x i8] zeroinitializer, align 64",
            f"@arrays = global [{len(places)} x ptr] [{', '.join(map(at, places))}]",
            *(f"declare void @{name}()" for name in names),
            "define void @_start() {",
            f"call void @transfer(i64 {READ}, i64 0, ptr @memory, i64 {size})",
            *(
                f"call void @step(ptr @{name}, {at(words + 8 * first)}, ptr @arrays, ptr @memory, "
                f"i64 {threads})"
                for name, first in steps
            ),
            f"call void @transfer(i64 {WRITE}, i64 1, ptr @memory, i64 {size})",
            f"call i64 @system(i64 {EXIT}, i64 0, ptr null, i64 0)",
            "unreachable }",
        ]
        module = llvm.parse_assembly("\n".join([RUNTIME, LIBRARY, *lines]))
        module.triple, module.data_layout = self.machine.triple, str(self.machine.target_data)
        (self.folder / "start").write_bytes(self.machine.emit_object(module))
        command = [LINKER, "-o", "program", "start", "system", *names]
        subprocess.run(command, cwd=self.folder, check=True)
        return self.folder / "program"

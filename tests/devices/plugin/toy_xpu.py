"""A device as a vendor would ship one. Its buffers are opaque, and `cc` compiles its kernels."""

import ctypes
import itertools
import subprocess
import tempfile
from pathlib import Path

from sampan.devices import Dialect, Driver

PLAIN_C = Dialect("""
#include <tgmath.h>
#define KERNEL(lanes) void
#define FUNCTION static inline
#define LONG long long
#define GLOBAL
#define GROUP group
#define GROUPS groups
#define LANE 0
#define CLAIM(place, value) (*(place) == 0 && (*(place) = (value)))
#define INCREMENT(place) ++*(place)
#define FETCH(element) (element)
int group, groups;
""")


class ToyDriver(Driver):
    dialect, description, total_bytes, threads = PLAIN_C, "a toy", 1 << 30, 3

    @classmethod
    def count(cls):
        return 2

    def __init__(self, index):
        self._memory, self._serials = {}, itertools.count()

    def allocate(self, size):
        handle = f"buffer {next(self._serials)}"
        self._memory[handle] = ctypes.create_string_buffer(b"\xff" * size, size)
        return handle

    def free(self, buffer):
        del self._memory[buffer]

    def copy_in(self, buffer, offset, data):
        memoryview(self._memory[buffer]).cast("B")[offset : offset + len(data)] = data

    def copy_out(self, buffer, offset, data):
        data[:] = memoryview(self._memory[buffer]).cast("B")[offset : offset + len(data)]

    def compile(self, source, names):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernels.so")
            options = ["-shared", "-fPIC", "-Og", "-ffp-contract=off", "-w", "-xc", "-", "-lm"]
            subprocess.run(["cc", *options, "-o", path], input=source.encode(), check=True)
            library = ctypes.CDLL(path)
        return [(library, library[name]) for name in names]

    def launch(self, kernel, groups, lanes, arguments):
        library, function = kernel
        ctypes.c_int.in_dll(library, "groups").value = groups
        for group in range(groups):
            ctypes.c_int.in_dll(library, "group").value = group
            function(*(self._memory.get(x, x) for x in arguments))

    def synchronize(self):
        pass

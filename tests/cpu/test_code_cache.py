"""The disk cache saves compiling, and can never change a result."""

import os
import re
import subprocess
import sys

import pytest

import sampan as paddle
from sampan.core import code_cache
from sampan.devices.cpu import compiler
from sampan.devices.cpu.isa import ISAS, choose
from sampan.devices.cpu.program import kernel_source

SCRIPT = """
import sampan as paddle
from sampan.devices.cpu import compiler
built, optimised = [], compiler.optimised
compiler.optimised = lambda *arguments: built.append(1) or optimised(*arguments)
print(paddle.jit.to_static(lambda x: x * 3 + 1)(paddle.arange(20)).numpy().sum(), len(built))
"""


def compilations(folder, **variables):
    environment = {**os.environ, "SAMPAN_CACHE_DIR": str(folder), "SAMPAN_ISA": "avx2", **variables}
    printed = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    total, built = map(int, printed.split())
    assert total == 590
    return built


def test_cache_is_reused_keyed_by_features_and_mended(tmp_path):
    assert compilations(tmp_path) == 2  # The kernel and the scheduler.
    first, second = (tmp_path / code_cache.FOLDER).iterdir()
    assert compilations(tmp_path) == 0
    assert compilations(tmp_path, SAMPAN_ISA="portable") == 1

    flipped = bytearray(first.read_bytes())
    flipped[len(flipped) // 2] ^= 1
    first.write_bytes(flipped)
    second.write_bytes(second.read_bytes()[:100])
    assert compilations(tmp_path) == 2
    first.write_bytes(second.read_bytes())  # Whole, but another key's.
    assert compilations(tmp_path) == 1
    assert compilations(tmp_path) == 0


def test_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()  # Unlike a folder's mode, this stops root too.
    assert compilations(tmp_path / "file" / "cache") == 2


def test_stored_entry_of_version_1(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMPAN_CACHE_DIR", str(tmp_path))
    (tmp_path / "code-1").mkdir()
    checksum = bytes.fromhex("cf23b2bbce2a6162bd1fbc4ca8769e87e5f383485922e09c2eb327560fe11147")
    (tmp_path / "code-1" / "key").write_bytes(checksum + b"code")
    assert code_cache.cached("key", lambda: b"built again") == b"code"


@pytest.mark.parametrize("name", [isa.name for isa in ISAS])
def test_conversions_call_no_helper_that_may_be_missing(name):
    def convert(x):
        return [
            x.astype(a).astype(b) for a in ("bfloat16", "float16") for b in ("float64", "int64")
        ]

    [segment] = paddle.jit.to_static(convert).plan(paddle.ones([9], "float64")).parts
    machine = compiler.target_machine(choose(name))
    for kernel, _ in segment.kernels:
        module = compiler.optimised(kernel_source(kernel, choose(name)), machine)
        assert not re.search(r"\t(callq?|bl)\t", machine.emit_assembly(module))

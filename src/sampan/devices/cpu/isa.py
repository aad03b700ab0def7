"""Instruction sets as data: vector width, register tile, and the features that LLVM may use."""

import os
from dataclasses import dataclass, replace
from functools import cache

import llvmlite.binding as llvm

from sampan.core.errors import UnsupportedError
from sampan.core.system import arm_features


@dataclass(frozen=True)
class Isa:
    name: str
    lanes: int  # float32 numbers in a vector.
    tile_rows: int
    tile_vectors: int
    needs: tuple[str, ...]
    cpu: str = ""
    features: str = ""
    multiplies_pairs: bool = False  # Of bfloat16s. It is emulated if `features` lack the means.
    triple: str = llvm.get_process_triple()

    @property
    def panel_width(self) -> int:
        return self.lanes * self.tile_vectors

    @property
    def register_bytes(self) -> int:
        """Less than a vector, if this is a set that the CPU lacks."""
        return 64 if self.has("avx512f") else 32 if self.has("avx") else 16

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")


ISAS = (
    # 24 sums, 4 vectors of B and a broadcast of A take 29 of the 32 registers.
    Isa("avx512", 16, 6, 4, ("avx512f", "avx512vl", "avx512bw", "avx512dq")),
    # Two FMA units with a latency of 4 or 5 cycles need 8 to 10 independent sums to stay busy.
    # 12 sums, 2 vectors of B and a broadcast of A take 15 of the 16 registers.
    Isa("avx2", 8, 6, 2, ("avx2", "fma")),
    # The same 29 of 32 registers as with AVX-512. Four FMA units of latency 4 need 16 sums.
    Isa("neon", 4, 6, 4, ("neon",)),
    # 128-bit vectors and 16 registers, one of them for the product where there is no FMA.
    Isa("portable", 4, 6, 2, ()),
)

# As Linux and as LLVM name them. LLVM may leave them out of a host's features.
ARM_DOTS = {"asimddp": "dotprod", "i8mm": "i8mm", "bf16": "bf16"}


@cache
def choose(name: str | None = None) -> Isa:
    """The named set, or `SAMPAN_ISA`'s, or the best that this CPU has.

    One that the CPU lacks still runs, slowly: LLVM splits its vectors into narrower ones.
    """
    features = llvm.get_host_cpu_features()
    features |= {name: True for flag, name in ARM_DOTS.items() if flag in arm_features()}
    best = next(isa for isa in ISAS if all(features.get(need) for need in isa.needs))
    name = (name or os.environ.get("SAMPAN_ISA") or best.name).lower()
    named = {isa.name: isa for isa in ISAS}
    if name not in named:
        raise UnsupportedError(f"SAMPAN_ISA is {name!r}. Unset it, or use one of {list(named)}.")
    if name == "portable":
        return named[name]
    withheld = () if name == "avx512" else ("avx512", "avx10", "evex")
    flags = (
        f"{'+' if has and not f.startswith(withheld) else '-'}{f}" for f, has in features.items()
    )
    isa = replace(named[name], cpu=llvm.get_host_cpu_name(), features=",".join(sorted(flags)))
    return replace(isa, multiplies_pairs=isa.has("avx512bf16") or isa.has("bf16"))

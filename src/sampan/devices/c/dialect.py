"""What differs between the C of one device and another's."""

from dataclasses import dataclass

# The first int64 words of a launch: the failed step plus 1 (an int32), its member, value and limit;
# and the address of the scratch memory.
FAULT_WORDS, SCRATCH_WORD, HEADER_WORDS = 4, 4, 5

_COMMON = """
typedef signed char i8; typedef short i16; typedef int i32; typedef LONG i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32;
typedef unsigned LONG u64; typedef float f32; typedef double f64;
#ifndef POINTER
#define POINTER(address) ((char*)(address))
#endif
#define BITS(to, from) \\
  FUNCTION to to##_of_##from(from x) { union { from a; to b; } u; u.a = x; return u.b; }
BITS(f32, i32) BITS(f32, u32) BITS(i32, f32) BITS(u32, f32)
BITS(f64, i64) BITS(f64, u64) BITS(i64, f64) BITS(u64, f64)
FUNCTION void fault(GLOBAL i64* words, i32 step, i64 member, i64 value, i64 limit) {
  if (CLAIM((GLOBAL i32*)words, step + 1)) {
    words[1] = member; words[2] = value; words[3] = limit;
  }
}
"""


@dataclass(frozen=True)
class Dialect:
    """`definitions` is C that defines the macros which docs/contributing.md lists."""

    definitions: str
    # Whether it also defines the functions `widen_half` and `narrow_half`.
    converts_float16: bool = False
    # Whether a kernel finds its tensors by addresses among its words, and not as arguments.
    takes_addresses: bool = False
    # Whether it defines `EXCHANGE`, by which 32 threads swap numbers with no barrier.
    has_warps: bool = False
    # Whether it defines `EVERY`, and the C++ template `Pack` as cuda/helpers.h does.
    has_packs: bool = False
    # Those of `exp`, `log`, `log1p` and `nearest_bfloat16` that it defines, with `_f32` appended.
    functions: frozenset[str] = frozenset()

    @property
    def prelude(self) -> str:
        return self.definitions + _COMMON

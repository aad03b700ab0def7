"""CUDA's C, and NVRTC, which compiles it without a GPU."""

from sampan.core.code_cache import cached, digest
from sampan.core.errors import DeviceError
from sampan.devices.c.dialect import Dialect

# float16 is converted in PTX, since its header would need a package of its own.
CUDA = Dialect(
    """
#define KERNEL(lanes) extern "C" __global__ void __launch_bounds__(lanes)
#define FUNCTION static __device__ __forceinline__
#define LONG long long
#define GLOBAL
#define SHARED __shared__
#define GROUP blockIdx.x
#define GROUPS gridDim.x
#define LANE threadIdx.x
#define SYNC __syncthreads()
#define CLAIM(place, value) (atomicCAS(place, 0, value) == 0)
#define INCREMENT(place) atomicAdd(place, 1)
#define FETCH(element) __ldg(&element)
#define UNROLL _Pragma("unroll 4")
FUNCTION float widen_half(unsigned short bits) {
  float x; asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits)); return x;
}
FUNCTION unsigned short narrow_half(float x) {
  unsigned short bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x)); return bits;
}
""",
    converts_float16=True,
    takes_addresses=True,
)


def cubin(source: str, architecture: str) -> bytes:
    """Machine code for an architecture such as `sm_90`."""
    from cupy.cuda import nvrtc

    options = (f"--gpu-architecture={architecture}", "--fmad=false", "--std=c++17", "-w")

    def build() -> bytes:
        program = nvrtc.createProgram(source, "sampan.cu", [], [])
        try:
            nvrtc.compileProgram(program, options)
            return bytes(nvrtc.getCUBIN(program))
        except nvrtc.NVRTCError:
            raise DeviceError(
                f"NVRTC cannot compile for {architecture}: {nvrtc.getProgramLog(program).strip()} "
                "CUDA 13 needs a GPU from Turing (sm_75) on."
            ) from None
        finally:
            nvrtc.destroyProgram(program)

    return cached(digest(source, *options, str(nvrtc.getVersion())), build)

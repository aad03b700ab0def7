// Enough of CUDA for a C++ compiler to run our kernels. A block's threads are coroutines, which
// take turns from barrier to barrier, so a missing barrier gives a wrong answer.
#include <math.h>
#include <string.h>
#include <ucontext.h>

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(lanes)
#define __shared__ static
#define __ldg(place) (*(place))
#define asm(...) convert_half(#__VA_ARGS__, x, bits)

static struct { unsigned x; } blockIdx, gridDim, threadIdx;
static ucontext_t scheduler, threads[1024];
static char stacks[1024][1 << 16];
static bool ended[1024];
static struct { void (*kernel)(long long*, int, int); long long* words; int first, step; } call;

static void __syncthreads() { swapcontext(&threads[threadIdx.x], &scheduler); }
static int atomicAdd(int* place, int value) { return (*place += value) - value; }
static int atomicCAS(int* place, int old, int value) {
  return *place == old ? (*place = value, old) : *place;
}

static void convert_half(const char* instruction, float& x, unsigned short& bits) {
  _Float16 half = x;
  if (strncmp(instruction, "\"cvt.f32.f16", 12)) memcpy(&bits, &half, 2);
  else memcpy(&half, &bits, 2), x = half;
}

static void run_thread() {
  call.kernel(call.words, call.first, call.step);
  ended[threadIdx.x] = true;
}

// Returns false if some of a block's threads ended while others waited at a barrier.
extern "C" bool simulate(void* kernel, int blocks, int lanes, void** arguments) {
  call = {(decltype(call.kernel))kernel, *(long long**)arguments[0], *(int*)arguments[1],
          *(int*)arguments[2]};
  static unsigned turns;
  for (gridDim.x = blocks, blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
    for (int lane = 0; lane < lanes; lane++) {
      if (!threads[lane].uc_link) getcontext(&threads[lane]);
      threads[lane].uc_stack = {stacks[lane], 0, sizeof stacks[lane]};
      threads[lane].uc_link = &scheduler;
      makecontext(&threads[lane], run_thread, 0);
      ended[lane] = false;
    }
    for (int done = 0; !done;) {
      const bool backwards = ++turns % 3 == 0;
      for (int lane = 0; lane < lanes; lane++) {
        threadIdx.x = backwards ? lanes - 1 - lane : lane;
        swapcontext(&scheduler, &threads[threadIdx.x]);
        done += ended[threadIdx.x];
      }
      if (done && done < lanes) return false;
    }
  }
  return true;
}

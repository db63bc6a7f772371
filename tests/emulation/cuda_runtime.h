// Stands in for the CUDA runtime, so that unmodified .cu files run on the CPU. For tests only.
//
// Each thread is a fiber. A warp runs alone until all its lanes wait at the block's barrier, so a
// missing barrier shows as a wrong result in at least one order of the threads. Shared memory
// starts as NaN. PIPEOPS_EMULATED_ORDER is forward, reverse or shuffled; the card is small, so that
// grids wrap round and large arrays spill. It cannot show a missing atomic.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <set>
#include <utility>

#define __global__
#define __device__
#define __host__
#define __shared__
#define __grid_constant__
#define __launch_bounds__(...)
#define __maxnreg__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline
#define __noinline__

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
inline dim3 threadIdx, blockIdx, blockDim, gridDim;

enum cudaError_t { cudaSuccess, kBadLaunch, kDivergence, kSharedOverrun };
enum cudaDeviceAttr {
  cudaDevAttrMultiProcessorCount = 3,
  cudaDevAttrMaxGridDimX = 23,
  cudaDevAttrMaxSharedMemoryPerBlockOptin = 227 * 1024
};
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
struct cudaFuncAttributes {};
using cudaStream_t = void*;
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  size_t dynamicSmemBytes;
  cudaStream_t stream;
};

namespace emulation {

// Kernels that have asked for more than the default 48 KB of shared memory.
inline std::set<void*> opted_in;

cudaError_t run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);
void barrier();
// Waits for the whole warp, and returns what `lane` gave.
uint64_t exchange(uint64_t bits, int lane);

template <class T>
T shuffle(T value, int lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange(bits, lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

}  // namespace emulation

inline const char* cudaGetErrorString(cudaError_t status) {
  return status == kBadLaunch    ? "the launch is beyond the card's limits"
         : status == kDivergence ? "threads wait at different barriers or shuffles"
                                 : "shared memory was written past its end";
}
inline cudaError_t cudaGetLastError() { return cudaSuccess; }
inline cudaError_t cudaSetDevice(int) { return cudaSuccess; }
inline cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int) {
  return *value = which, cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* data, int byte, size_t count, cudaStream_t) {
  return std::memset(data, byte, count), cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes*, Kernel*) {
  return cudaSuccess;
}

template <class Kernel>
cudaError_t cudaFuncSetAttribute(Kernel* kernel, cudaFuncAttribute, int) {
  emulation::opted_in.insert(reinterpret_cast<void*>(kernel));
  return cudaSuccess;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments... arguments) {
  static_assert((sizeof(Parameters) + ... + 0) <= 4096,
                "a kernel's parameters are limited to 4 KB");
  if (config->dynamicSmemBytes > 48 * 1024 &&
      !emulation::opted_in.count(reinterpret_cast<void*>(kernel)))
    return kBadLaunch;
  return emulation::run_grid(*config, [&] { kernel(arguments...); });
}

inline void __syncthreads() { emulation::barrier(); }

template <class T>
T __shfl_sync(unsigned, T value, int lane, int width) {
  return emulation::shuffle(value, threadIdx.x % 32 / width * width + lane % width);
}

template <class T>
T __shfl_up_sync(unsigned, T value, unsigned distance) {
  const unsigned lane = threadIdx.x % 32;
  return emulation::shuffle(value, lane >= distance ? lane - distance : lane);
}

template <class T>
T __shfl_xor_sync(unsigned, T value, int mask) {
  return emulation::shuffle(value, threadIdx.x % 32 ^ mask);
}

inline bool __all_sync(unsigned mask, bool value) {
  for (int distance = 1; distance < 32; distance *= 2)
    value &= __shfl_xor_sync(mask, value, distance);
  return value;
}

template <class T>
void atomicAdd(T* to, T value) {
  *to += value;
}
inline int atomicExch(int* to, int value) { return std::exchange(*to, value); }
inline void atomicOr(int* to, int value) { *to |= value; }

inline unsigned __brev(unsigned value) {
  unsigned reversed = 0;
  for (int bit = 31; value; --bit, value >>= 1) reversed |= (value & 1) << bit;
  return reversed;
}

#define sincospi(x, sine, cosine) (*(sine) = std::sin(M_PI * (x)), *(cosine) = std::cos(M_PI * (x)))
#define sincospif sincospi

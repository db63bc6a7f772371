// What a kernel runs on: its last parameter.
#pragma once

#include <cstdint>
#include <functional>

namespace pipeops {

struct Stream {
  std::int64_t device;
  std::uintptr_t handle;
  // Bytes from torch's allocator, valid for work put on the stream during this call.
  std::function<std::uintptr_t(std::int64_t)> allocate;
};

#ifdef PIPEOPS_CUDA
using Executor = const Stream&;
#else
using Executor = int;  // the number of threads
#endif

}  // namespace pipeops

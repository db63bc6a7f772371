#include "common/gpu.cuh"

namespace pipeops {
namespace {

__global__ void nothing() {}

}  // namespace

// Throws if the driver is too old for this runtime, or the build has no code for the card.
void probe(Executor stream) {
  const Gpu gpu(stream);
  cudaFuncAttributes attributes;
  check(cudaFuncGetAttributes(&attributes, nothing));
}

}  // namespace pipeops

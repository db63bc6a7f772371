// Arithmetic that a GPU does in one instruction in float32, to a rounding or two. The standard
// functions wrap it in several more, for the sake of subnormal numbers.
#pragma once

#include <cmath>

#include "common/inline.h"

namespace pipeops {

template <class V>
PIPEOPS_INLINE V quick_quotient(V numerator, V denominator) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<V, float>) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(denominator));
    return numerator * denominator;
  } else
#endif
    return numerator / denominator;
}

template <class T>
PIPEOPS_INLINE T quick_exp2(T x) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, float>) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  } else
#endif
    return std::exp2(x);
}

}  // namespace pipeops

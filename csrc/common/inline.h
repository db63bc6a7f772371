// Forced inlining and unrolling, for code that both the CPU and the GPU compile.
#pragma once

#include <type_traits>
#include <utility>

#ifdef __CUDACC__
#define PIPEOPS_INLINE __host__ __device__ __forceinline__
#define PIPEOPS_INLINE_LAMBDA
#else
#define PIPEOPS_INLINE [[gnu::always_inline]] inline
#define PIPEOPS_INLINE_LAMBDA __attribute__((always_inline))
#endif

namespace pipeops {

namespace detail {

template <class Body, int... I>
PIPEOPS_INLINE void call_each(Body& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>{}), ...);
}

}  // namespace detail

// Calls body(0) ... body(Count - 1) with constants, so that arrays they index stay in registers.
template <int Count, class Body>
PIPEOPS_INLINE void unroll(Body body) {
  detail::call_each(body, std::make_integer_sequence<int, Count>{});
}

}  // namespace pipeops

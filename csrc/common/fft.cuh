// A block's unnormalised FFTs with the sign e^{+i}, for powers of two from 256.
//
// Threads do 16 points at a time in registers. The first pass takes its input from a function and
// the last gives its output to one, so 4,096 points cross shared memory only twice.
#pragma once

#include "common/complex.h"
#include "common/gpu.cuh"

namespace pipeops {

// Where element i of a work array lies. Sixteen threads that differ in any four neighbouring bits
// of i then reach different banks.
__device__ __forceinline__ int swizzled(int i) { return i ^ ((i >> 4 ^ i >> 8 ^ i >> 12) & 15); }

namespace detail {

// e^{i pi half_turns}
__device__ __forceinline__ Complex<float> unit_root(float half_turns) {
  Complex<float> root;
  sincospif(half_turns, &root.im, &root.re);
  return root;
}

__device__ __forceinline__ Complex<double> unit_root(double half_turns) {
  Complex<double> root;
  sincospi(half_turns, &root.im, &root.re);
  return root;
}

// Joins runs of 2^RadixBits transforms of 2^done points. sink(run) gives a function of (n, value).
template <int RadixBits, class T, class Sink>
__device__ __forceinline__ void join(const Complex<T>* work, int points, int done, Sink sink) {
  constexpr int R = 1 << RadixBits;
  const T step = T(2) / T(R << done);
  for (int item = threadIdx.x; item < points / R; item += blockDim.x) {
    const int j = item & ((1 << done) - 1), run = item >> done;
    Complex<T> values[R], twiddles[R];
    twiddles[1] = unit_root(step * j);
    unroll<R>([&](auto i) PIPEOPS_INLINE_LAMBDA {
      constexpr int power = decltype(i)::value, slot = reverse_bits(power, R);
      if constexpr (power > 1) twiddles[power] = twiddles[power / 2] * twiddles[power - power / 2];
      values[slot] = work[swizzled(((run * R + slot) << done) + j)];
      if constexpr (power > 0) values[slot] = values[slot] * twiddles[power];
    });
    small_fft<R, T>(values);
    const auto put = sink(run);
    unroll<R>([&](auto i) PIPEOPS_INLINE_LAMBDA { put((i << done) + j, values[i]); });
  }
  __syncthreads();
}

}  // namespace detail

// A sink that leaves transforms of 2^bits points in a work array.
template <class T>
struct Into {
  Complex<T>* work;
  int bits;

  __device__ __forceinline__ auto operator()(int which) const {
    return [to = work, first = which << bits](int n, Complex<T> value) {
      to[swizzled(first + n)] = value;
    };
  }
};

// `count` transforms of 2^bits points. source(which) gives a function from k to the input, and
// sink(which) one that takes (n, output) and may write to that place in `work`. Ends with a
// barrier.
template <class T, class Source, class Sink>
__device__ __forceinline__ void block_fft(Complex<T>* work, int bits, int count, Source source,
                                          Sink sink) {
  const int points = count << bits, rest = bits - 4;
  for (int item = threadIdx.x; item < points / 16; item += blockDim.x) {
    const int q = item & ((1 << rest) - 1), which = item >> rest;
    const auto input = source(which);
    Complex<T> values[16];
    unroll<16>([&](auto m) PIPEOPS_INLINE_LAMBDA {
      constexpr int slot = reverse_bits(decltype(m)::value, 16);
      values[slot] = input(q + (m << rest));
    });
    small_fft<16, T>(values);
    const int first = (which << bits) + (__brev(q) >> (32 - rest) << 4);
    unroll<16>([&](auto i) PIPEOPS_INLINE_LAMBDA { work[swizzled(first + i)] = values[i]; });
  }
  __syncthreads();
  int done = 4;
  for (; rest - done >= 4; done += 4) detail::join<4>(work, points, done, Into<T>{work, done + 4});
  if (rest - done == 3) detail::join<3>(work, points, done, Into<T>{work, rest});
  if (rest - done == 2) detail::join<2>(work, points, done, Into<T>{work, rest});
  if (rest - done == 1) detail::join<1>(work, points, done, Into<T>{work, rest});
  detail::join<4>(work, points, rest, sink);
}

}  // namespace pipeops

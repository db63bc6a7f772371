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

// The sixteen points of transform `which` that a thread holds: first + (m << shift).
struct Comb {
  int which, first, shift;

  __device__ __forceinline__ int operator[](int m) const { return first + (m << shift); }
};

// Calls body(m, element first + (m << shift)), where `first` has none of the bits that m sets.
// The swizzle is linear over those bits, so each address is one step from an earlier one.
template <int Count, class C, class Body>
__device__ __forceinline__ void for_each_slot(C* work, int first, int shift, Body body) {
  unsigned offsets[Count] = {swizzled(first) * unsigned{sizeof(C)}};
  unroll<Count>([&](auto i) PIPEOPS_INLINE_LAMBDA {
    constexpr int m = decltype(i)::value, lowest = m & -m;
    if constexpr (m > 0)
      offsets[m] = offsets[m - lowest] ^ swizzled(lowest << shift) * unsigned{sizeof(C)};
    body(i, *reinterpret_cast<C*>(reinterpret_cast<char*>(work) + offsets[m]));
  });
}

// e^{2 pi i count / 2^bits}
template <class T>
__device__ __forceinline__ Complex<T> unit_root(unsigned count, int bits) {
  const T half_turns = T(count << (32 - bits)) * T(0x1p-31);
  Complex<T> root;
  if constexpr (sizeof(T) == 4) {
    sincospif(half_turns, &root.im, &root.re);
  } else {
    sincospi(half_turns, &root.im, &root.re);
  }
  return root;
}

// Transforms of 2^bits points in a work array, as a sink or a source.
template <class T>
struct WorkArray {
  Complex<T>* work;
  int bits;

  template <int Count = 16, class Body>
  __device__ __forceinline__ void for_each(Comb comb, Body body) const {
    for_each_slot<Count>(work, (comb.which << bits) + comb.first, comb.shift, body);
  }
  template <int Count>
  __device__ __forceinline__ void operator()(Comb comb, const Complex<T> (&values)[Count]) const {
    for_each<Count>(comb, [&](auto m, Complex<T>& slot) { slot = values[m]; });
  }
  __device__ __forceinline__ void read(Comb comb, Complex<T>* values) const {
    for_each(comb, [&](auto m, const Complex<T>& slot) { values[m] = slot; });
  }
};

namespace detail {

// Joins runs of 2^RadixBits transforms of 2^done points.
template <int RadixBits, class T, class Sink>
__device__ __forceinline__ void join(Complex<T>* work, int points, int done, Sink sink) {
  constexpr int R = 1 << RadixBits;
  Complex<T> root;
#pragma unroll 1
  for (int item = threadIdx.x; item < points / R; item += blockDim.x) {
    const Comb comb{item >> done, item & ((1 << done) - 1), done};
    if (item == int(threadIdx.x) || blockDim.x >> done == 0)
      root = unit_root<T>(comb.first, done + RadixBits);
    Complex<T> values[R], twiddles[R];
    WorkArray<T>{work, done + RadixBits}.template for_each<R>(
        comb, [&](auto m, const Complex<T>& slot) { values[m] = slot; });
    twiddles[1] = root;
    unroll<R - 1>([&](auto i) PIPEOPS_INLINE_LAMBDA {
      constexpr int power = decltype(i)::value + 1, slot = reverse_bits(power, R);
      if constexpr (power > 1) twiddles[power] = twiddles[power / 2] * twiddles[power - power / 2];
      values[slot] = values[slot] * twiddles[power];
    });
    small_fft<R, T>(values);
    sink(comb, values);
  }
  __syncthreads();
}

}  // namespace detail

// `count` transforms of 2^bits points. source(comb, values) fills in sixteen inputs, and
// sink(comb, values) takes sixteen outputs, which it may write to their places in `work`. Ends with
// a barrier.
template <class T, class Source, class Sink>
__device__ __forceinline__ void block_fft(Complex<T>* work, int bits, int count, Source source,
                                          Sink sink) {
  const int points = count << bits, rest = bits - 4;
#pragma unroll 1
  for (int item = threadIdx.x; item < points / 16; item += blockDim.x) {
    const Comb comb{item >> rest, item & ((1 << rest) - 1), rest};
    Complex<T> inputs[16], values[16];
    source(comb, inputs);
    unroll<16>([&](auto m) PIPEOPS_INLINE_LAMBDA {
      constexpr int slot = reverse_bits(decltype(m)::value, 16);
      values[slot] = inputs[m];
    });
    small_fft<16, T>(values);
    WorkArray<T>{work, bits}(Comb{comb.which, int(__brev(comb.first) >> (32 - rest) << 4), 0},
                             values);
  }
  __syncthreads();
  // The odd pass comes early, where a thread's turns share their twiddles.
  int done = 4 + rest % 4;
  if (done == 7) detail::join<3>(work, points, 4, WorkArray<T>{work, done});
  if (done == 6) detail::join<2>(work, points, 4, WorkArray<T>{work, done});
  if (done == 5) detail::join<1>(work, points, 4, WorkArray<T>{work, done});
#pragma unroll 1
  for (; done < rest; done += 4) detail::join<4>(work, points, done, WorkArray<T>{work, done + 4});
  detail::join<4>(work, points, rest, sink);
}

}  // namespace pipeops

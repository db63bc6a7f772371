// A block's unnormalised FFTs with the sign e^{+i}, for powers of two from 256.
//
// Threads do 16 points at a time in registers. The first pass takes its input from a function and
// the last gives its output to one, so 4,096 points cross shared memory only twice.
#pragma once

#include <cmath>

#include "common/complex.h"
#include "common/gpu.cuh"

namespace pipeops {

// Where element i of a work array lies. Sixteen threads that differ in any four neighbouring bits
// of i then reach different banks.
constexpr int padded(int i) { return i + (i >> 4) + (i >> 8) + (i >> 12); }

// The sixteen points of transform `which` that a thread holds: first + (m << shift).
struct Comb {
  int which, first, shift;

  __device__ __forceinline__ int operator[](int m) const { return first + (m << shift); }
};

// Calls body(m, element first + (m << shift)), where `first` has none of the bits that m sets.
// Padding adds up over such bits, so each address is one step from an earlier one.
template <int Count, class C, class Body>
__device__ __forceinline__ void for_each_slot(C* work, int first, int shift, Body body) {
  C* slots[Count] = {work + padded(first)};
  const unsigned widest = (uint64_t{0x1111 * Count} << shift) >> 12;  // padded(Count << shift)
  unroll<Count>([&](auto i) PIPEOPS_INLINE_LAMBDA {
    constexpr int m = decltype(i)::value, lowest = m & -m;
    if constexpr (m > 0) slots[m] = slots[m - lowest] + widest / (Count / lowest);
    body(i, *slots[m]);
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

// Like small_fft, with input r (before bit reversal) times root^r. The powers go into the
// butterflies, which then take six fused operations each.
template <int Size, class T>
__device__ __forceinline__ void twiddled_fft(Complex<T>* values, Complex<T> root) {
  if constexpr (Size > 1) {
    const Complex<T> square{root.re * root.re - root.im * root.im, 2 * root.re * root.im};
    twiddled_fft<Size / 2>(values, square);
    twiddled_fft<Size / 2>(values + Size / 2, square);
    unroll<Size / 2>([&](auto k) PIPEOPS_INLINE_LAMBDA {
      const Complex<T> even = values[k], odd = values[k + Size / 2],
                       w = rotated<decltype(k)::value * 16 / Size, T>(root);
      values[k] = multiply_add(w, odd, even);
      values[k + Size / 2] = {std::fma(T{2}, even.re, -values[k].re),
                              std::fma(T{2}, even.im, -values[k].im)};
    });
  }
}

// Joins runs of 2^RadixBits transforms of 2^done points.
template <int RadixBits, class T, class Sink>
__device__ __forceinline__ void join(Complex<T>* work, int points, int done, Sink sink) {
  constexpr int R = 1 << RadixBits;
  const auto root_for = [&](int item) {
    return unit_root<T>(item & ((1 << done) - 1), done + RadixBits);
  };
  const Complex<T> first_root = root_for(threadIdx.x);
#pragma unroll(16 / R < 4 ? 16 / R : 4)
  for (int item = threadIdx.x; item < points / R; item += blockDim.x) {
    const Comb comb{item >> done, item & ((1 << done) - 1), done};
    Complex<T> values[R];
    WorkArray<T>{work, done + RadixBits}.template for_each<R>(
        comb, [&](auto m, const Complex<T>& slot) { values[m] = slot; });
    const bool same = 1 << done <= kWarp || item == int(threadIdx.x);
    twiddled_fft<R>(values, same ? first_root : root_for(item));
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

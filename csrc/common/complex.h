// A vector of complex numbers, with real and imaginary parts in separate registers.
#pragma once

#include "common/simd.h"

namespace pipeops {

template <class T>
struct ComplexVec {
  Vec<T> re, im;

  PIPEOPS_INLINE friend ComplexVec operator+(ComplexVec a, ComplexVec b) {
    return {a.re + b.re, a.im + b.im};
  }
  PIPEOPS_INLINE friend ComplexVec operator-(ComplexVec a, ComplexVec b) {
    return {a.re - b.re, a.im - b.im};
  }
  PIPEOPS_INLINE friend ComplexVec operator*(ComplexVec a, ComplexVec b) {
    return {a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
  }
  PIPEOPS_INLINE ComplexVec conj() const { return {re, -im}; }
  PIPEOPS_INLINE ComplexVec times_i() const { return {-im, re}; }

  // To and from memory that holds (re, im) pairs.
  PIPEOPS_INLINE static ComplexVec load_pairs(const T* from) {
    const Vec<T> low = load(from), high = load(from + kLanes<T>);
    return {unzip<0>(low, high), unzip<1>(low, high)};
  }
  PIPEOPS_INLINE void store_pairs(T* to) const {
    store(to, zip<0, kLanes<T>>(re, im));
    store(to + kLanes<T>, zip<1, kLanes<T>>(re, im));
  }
};

}  // namespace pipeops

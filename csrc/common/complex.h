// A vector of complex numbers, with real and imaginary parts in separate registers.
#pragma once

#include "common/simd.h"

namespace pipeops {

template <class T>
struct ComplexVec {
  Vec<T> re, im;

  // Spelled out because GCC copies a struct in 16-byte pieces.
  ComplexVec() = default;
  PIPEOPS_INLINE ComplexVec(Vec<T> re, Vec<T> im) : re(re), im(im) {}
  PIPEOPS_INLINE ComplexVec(const ComplexVec& other) : re(other.re), im(other.im) {}
  PIPEOPS_INLINE ComplexVec& operator=(const ComplexVec& other) {
    re = other.re;
    im = other.im;
    return *this;
  }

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
  PIPEOPS_INLINE ComplexVec held() const { return {in_register(re), in_register(im)}; }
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

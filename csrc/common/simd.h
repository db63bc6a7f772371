// One SIMD type for every instruction set, on the vector extensions of GCC and Clang.
#pragma once

#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#include "common/inline.h"

#ifdef __AVX512F__
#include <immintrin.h>
#endif

namespace pipeops {

template <class T, int Lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(Lanes * sizeof(T))));
};

template <class T>
constexpr int kLanes = PIPEOPS_VECTOR_BYTES / sizeof(T);

template <class T>
using Vec = typename VectorOf<T, kLanes<T>>::type;

template <class V>
using Scalar = std::remove_cvref_t<decltype(std::declval<V>()[0])>;

template <class T>
PIPEOPS_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class T>
PIPEOPS_INLINE Vec<T> load(const T* from) {
  Vec<T> value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
PIPEOPS_INLINE void store(Scalar<V>* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

// AVX-512 can read and write the first `count` lanes of a vector of floats, and touch no others.
#if defined(__AVX512F__) && PIPEOPS_VECTOR_BYTES == 64
#define PIPEOPS_HAS_MASKS
PIPEOPS_INLINE Vec<float> load_first(const float* from, int count) {
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}
PIPEOPS_INLINE void store_first(float* to, int count, Vec<float> value) {
  _mm512_mask_storeu_ps(to, (1u << count) - 1, value);
}
#endif

// Loads up to one vector of elements that lie `stride` apart. Lanes from `count` on are zero.
template <class T>
PIPEOPS_INLINE Vec<T> load_some(const T* from, int64_t stride, int64_t count) {
  if (stride == 1 && count >= kLanes<T>) return load(from);
  if (count >= kLanes<T>) {
    return [&]<int... I>(std::integer_sequence<int, I...>) PIPEOPS_INLINE_LAMBDA {
      return Vec<T>{from[I * stride]...};
    }(std::make_integer_sequence<int, kLanes<T>>{});
  }
#ifdef PIPEOPS_HAS_MASKS
  if constexpr (std::is_same_v<T, float>) {
    if (stride == 1) return load_first(from, count > 0 ? count : 0);
  }
#endif
  Vec<T> value{};
  unroll<kLanes<T>>([&](auto lane) PIPEOPS_INLINE_LAMBDA {
    if (lane < count) value[int{lane}] = from[lane * stride];
  });
  return value;
}

template <class V>
PIPEOPS_INLINE void store_some(Scalar<V>* to, int64_t stride, int64_t count, V value) {
  constexpr int lanes = kLanes<Scalar<V>>;
  if (stride == 1 && count >= lanes) return store(to, value);
#ifdef PIPEOPS_HAS_MASKS
  if constexpr (std::is_same_v<Scalar<V>, float>) {
    if (stride == 1) return store_first(to, count > 0 ? count : 0, value);
  }
#endif
  unroll<lanes>([&](auto lane) PIPEOPS_INLINE_LAMBDA {
    if (lane < count) to[lane * stride] = value[int{lane}];
  });
}

// Stops the compiler from loading a value again for each use, which makes loads the bottleneck.
template <class V>
PIPEOPS_INLINE V in_register(V value) {
#ifdef __x86_64__
  asm("" : "+v"(value));
#endif
  return value;
}

// Returns the vector {0, 1, 2, ...}.
template <class T>
PIPEOPS_INLINE Vec<T> lane_numbers() {
  Vec<T> numbers;
  unroll<kLanes<T>>([&](auto lane) { numbers[int{lane}] = lane; });
  return numbers;
}

// at_most and at_least return `value` if either argument is NaN.
template <class V>
PIPEOPS_INLINE V at_most(V value, V limit) {
  return limit < value ? limit : value;
}

template <class V>
PIPEOPS_INLINE V at_least(V value, V limit) {
  return limit > value ? limit : value;
}

// Rounds down, for magnitudes under 2^22 in float32 and 2^51 in float64. Adding 1.5 * 2^23 (or
// 2^52) pushes the fraction out of the mantissa, which rounds to the nearest integer.
template <class V>
PIPEOPS_INLINE V floor(V value) {
  using T = Scalar<V>;
  constexpr T kRounder = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  const V nearest = (value + kRounder) - kRounder;
  return nearest - (nearest > value ? splat<T>(1) : V{});
}

// Lane i of the result is lane pick(i) of the concatenation of a and b.
template <class V, class Pick>
PIPEOPS_INLINE V shuffle(V a, V b, Pick) {
  return [&]<int... I>(std::integer_sequence<int, I...>) PIPEOPS_INLINE_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Pick{}(I)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Pick{}(I)...});
#endif
  }(std::make_integer_sequence<int, kLanes<Scalar<V>>>{});
}

// Interleaves the lower (Half = 0) or upper halves of each run of Span lanes of a and b.
template <int Half, int Span, class V>
PIPEOPS_INLINE V zip(V a, V b) {
  return shuffle(a, b, [](int i) {
    return i / Span * Span + Half * Span / 2 + i % Span / 2 + i % 2 * kLanes<Scalar<V>>;
  });
}

// Returns the even (Parity = 0) or odd elements of the concatenation of a and b.
template <int Parity, class V>
PIPEOPS_INLINE V unzip(V a, V b) {
  return shuffle(a, b, [](int i) { return 2 * i + Parity; });
}

template <int Distance = 1, class V>
PIPEOPS_INLINE Scalar<V> sum_lanes(V value) {
  if constexpr (Distance == kLanes<Scalar<V>>) {
    return value[0];
  } else {
    return sum_lanes<2 * Distance>(value +
                                   shuffle(value, value, [](int i) { return i ^ Distance; }));
  }
}

namespace detail {

// Does the later stages of a transpose: it swaps the off-diagonal blocks of Size lanes, and then
// those of every larger power of two.
template <int Size, class V>
PIPEOPS_INLINE void swap_blocks(V* rows) {
  constexpr int lanes = kLanes<Scalar<V>>;
  if constexpr (Size < lanes) {
    unroll<lanes>([&](auto row) PIPEOPS_INLINE_LAMBDA {
      if constexpr (!(row & Size)) {
        const V a = rows[row], b = rows[row + Size];
        rows[row] =
            shuffle(a, b, [](int i) { return i & Size ? kLanes<Scalar<V>> + i - Size : i; });
        rows[row + Size] =
            shuffle(a, b, [](int i) { return i & Size ? kLanes<Scalar<V>> + i : i + Size; });
      }
    });
    swap_blocks<2 * Size>(rows);
  }
}

// Returns one operand for join_sums. Each run of lanes holds the even (Parity = 0) or odd blocks of
// a's run, followed by those of b's.
template <int Parity, int Count, class V>
PIPEOPS_INLINE V half_of(V a, V b) {
  return shuffle(a, b, [](int i) {
    const int span = 16 / sizeof(Scalar<V>);
    const int run = Count <= span ? span : Count, block = Count <= span ? 1 : Count / 2;
    const int within = i % (run / 2), from_b = i % run / (run / 2);
    return from_b * kLanes<Scalar<V>> + i / run * run + (2 * (within / block) + Parity) * block +
           within % block;
  });
}

}  // namespace detail

// Transposes a square of vectors: first inside 16-byte lanes, where shuffles are cheap.
template <class V>
PIPEOPS_INLINE void transpose(V* rows) {
  constexpr int lanes = kLanes<Scalar<V>>;
  constexpr int span = 16 / sizeof(Scalar<V>);
  unroll<span / 2>([&](auto) PIPEOPS_INLINE_LAMBDA {
    V zipped[lanes];
    unroll<lanes>([&](auto row) PIPEOPS_INLINE_LAMBDA {
      constexpr int source = row / span * span + row % span / 2;
      zipped[row] = zip<row % 2, span>(rows[source], rows[source + span / 2]);
    });
    unroll<lanes>([&](auto row) PIPEOPS_INLINE_LAMBDA { rows[row] = zipped[row]; });
  });
  detail::swap_blocks<span>(rows);
}

// Merges two partial results of sum_each, which cover Count / 2 rows each. It adds neighbouring
// blocks of lanes: first single lanes within 16 bytes, then blocks of 16 bytes and more.
template <int Count, class V>
PIPEOPS_INLINE V join_sums(V a, V b) {
  return detail::half_of<0, Count>(a, b) + detail::half_of<1, Count>(a, b);
}

// Lane i of the result is the sum of the lanes of rows[i].
template <class V, int Count = kLanes<Scalar<V>>>
PIPEOPS_INLINE V sum_each(const V* rows) {
  if constexpr (Count == 1) {
    return rows[0];
  } else {
    return join_sums<Count>(sum_each<V, Count / 2>(rows), sum_each<V, Count / 2>(rows + Count / 2));
  }
}

}  // namespace pipeops

// Copies between a strided (channels, time) region and dense rows with the channels in the lanes.
#pragma once

#include <algorithm>

#include "common/simd.h"
#include "common/view.h"

namespace pipeops {

template <class T>
struct Region {
  T* data;
  int64_t channels, channel_stride, time_stride;

  Region from(int64_t time) const {
    return {data + time * time_stride, channels, channel_stride, time_stride};
  }
  bool channels_last() const { return channel_stride == 1 && time_stride != 1; }
};

// Channels [first, first + count) of one signal of a (batch, channels, time) tensor.
template <class T>
Region<T> region_of(View<T, 3> tensor, int64_t signal, int64_t first, int64_t count) {
  return {tensor.at(signal, first), count, tensor.stride[1], tensor.stride[2]};
}

// Fills `steps` rows of `width` vectors. Lanes past the region's channels become zero.
template <class T>
PIPEOPS_INLINE void read_rows(Region<const T> from, int64_t steps, int64_t width, Vec<T>* __restrict rows) {
  constexpr int L = kLanes<T>;
  if (from.channels_last() && from.channels == width * L) {
    for (int64_t t = 0; t < steps; ++t) {
      for (int64_t v = 0; v < width; ++v) rows[t * width + v] = load(from.data + t * from.time_stride + v * L);
    }
    return;
  }
  for (int64_t v = 0; v < width; ++v) {
    const T* const data = from.data + v * L * from.channel_stride;
    const int64_t channels = from.channels - v * L;
    int64_t t = 0;
    for (; from.time_stride == 1 && t + L <= steps; t += L) {
      Vec<T> square[L];
      unroll<L>([&](auto c) PIPEOPS_INLINE_LAMBDA {
        square[c] = c < channels ? load(data + c * from.channel_stride + t) : Vec<T>{};
      });
      transpose(square);
      unroll<L>([&](auto i) PIPEOPS_INLINE_LAMBDA { rows[(t + i) * width + v] = square[i]; });
    }
    for (; t < steps; ++t) {
      rows[t * width + v] = load_some(data + t * from.time_stride, from.channel_stride, channels);
    }
  }
}

// The reverse of read_rows, which adds to the region if Add.
template <bool Add = false, class T>
PIPEOPS_INLINE void write_rows(const Vec<T>* __restrict rows, int64_t steps, int64_t width, Region<T> to) {
  constexpr int L = kLanes<T>;
  const auto put = [](T* at, int64_t stride, int64_t count, Vec<T> value) PIPEOPS_INLINE_LAMBDA {
    if constexpr (Add) value += load_some<T>(at, stride, count);
    store_some(at, stride, count, value);
  };
  if (to.channels_last() && to.channels == width * L) {
    for (int64_t t = 0; t < steps; ++t) {
      for (int64_t v = 0; v < width; ++v) put(to.data + t * to.time_stride + v * L, 1, L, rows[t * width + v]);
    }
    return;
  }
  for (int64_t v = 0; v < width; ++v) {
    T* const data = to.data + v * L * to.channel_stride;
    const int64_t channels = to.channels - v * L;
    int64_t t = 0;
    for (; to.time_stride == 1 && t + L <= steps; t += L) {
      Vec<T> square[L];
      unroll<L>([&](auto i) PIPEOPS_INLINE_LAMBDA { square[i] = rows[(t + i) * width + v]; });
      transpose(square);
      unroll<L>([&](auto c) PIPEOPS_INLINE_LAMBDA {
        if (c < channels) put(data + c * to.channel_stride + t, 1, L, square[c]);
      });
    }
    for (; t < steps; ++t) {
      put(data + t * to.time_stride, to.channel_stride, channels, rows[t * width + v]);
    }
  }
}

}  // namespace pipeops

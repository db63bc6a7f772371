#include "image/gate.h"

#include "common/parallel.h"
#include "common/simd.h"

namespace pipeops {
namespace {

// Calls body(get, put) for each vector of channels: get(row) reads it and put(row, value) writes
// it.
template <class T, class Body>
PIPEOPS_INLINE void for_each_vector(int64_t channels, Body body) {
  const auto visit = [&](int64_t c, int64_t count) PIPEOPS_INLINE_LAMBDA {
    body([=](const T* row) PIPEOPS_INLINE_LAMBDA { return load_some(row + c, 1, count); },
         [=](T* row, Vec<T> value) PIPEOPS_INLINE_LAMBDA { store_some(row + c, 1, count, value); });
  };
  int64_t c = 0;
  for (; c + kLanes<T> <= channels; c += kLanes<T>) visit(c, kLanes<T>);
  if (c < channels) visit(c, channels - c);
}

}  // namespace

template <class T>
void gate_pixels(const Gating<T>& gating, View<T, 4> out, int threads) {
  const int64_t height = out.shape[1], width = out.shape[2], channels = out.shape[3];
  parallel_for(out.shape[0] * height, threads, [=](int64_t task) {
    const int64_t b = task / height, h = task % height;
    const T *const row = gating.rows.at(b, h), *const shift = gating.shift.data;
    for (int64_t w = 0; w < width; ++w) {
      const T *const pixel = gating.pixels.at(b, h, w), *const column = gating.columns.at(b, w);
      T* const to = out.at(b, h, w);
      for_each_vector<T>(channels, [=](auto get, auto put) PIPEOPS_INLINE_LAMBDA {
        const Vec<T> gated = get(pixel) * get(row) * get(column);
        put(to, shift ? at_least(gated + get(shift), Vec<T>{}) : gated);
      });
    }
  });
}

// One thread owns an image, since every row adds to its columns' gradient.
template <class T>
void gate_pixels_backward(const Gating<T>& gating, View<const T, 4> grad_out,
                          View<T, 4> grad_pixels, View<T, 3> grad_rows, View<T, 3> grad_columns,
                          View<T, 3> grad_shift, int threads) {
  const int64_t height = grad_out.shape[1], width = grad_out.shape[2], channels = grad_out.shape[3];
  parallel_for(grad_out.shape[0], threads, [=](int64_t b) {
    for (int64_t h = 0; h < height; ++h) {
      const T *const row = gating.rows.at(b, h), *const shift = gating.shift.data;
      T *const to_row = grad_rows.at(b, h), *const to_shift = grad_shift.at(b, h);
      for (int64_t w = 0; w < width; ++w) {
        const T *const pixel = gating.pixels.at(b, h, w), *const column = gating.columns.at(b, w);
        const T* const given = grad_out.at(b, h, w);
        T *const to_pixel = grad_pixels.at(b, h, w), *const to_column = grad_columns.at(b, w);
        for_each_vector<T>(channels, [=](auto get, auto put) PIPEOPS_INLINE_LAMBDA {
          const Vec<T> x = get(pixel), across = get(row), down = get(column), none{};
          Vec<T> grad = get(given);
          if (shift) {
            grad = x * across * down + get(shift) <= 0 ? none : grad;
            put(to_shift, (w ? get(to_shift) : none) + grad);
          }
          put(to_pixel, grad * across * down);
          put(to_row, (w ? get(to_row) : none) + grad * x * down);
          put(to_column, (h ? get(to_column) : none) + grad * x * across);
        });
      }
    }
  });
}

#define PIPEOPS_INSTANTIATE(T)                                                                   \
  template void gate_pixels(const Gating<T>&, View<T, 4>, int);                                  \
  template void gate_pixels_backward(const Gating<T>&, View<const T, 4>, View<T, 4>, View<T, 3>, \
                                     View<T, 3>, View<T, 3>, int);
PIPEOPS_INSTANTIATE(float)
PIPEOPS_INSTANTIATE(double)

}  // namespace pipeops

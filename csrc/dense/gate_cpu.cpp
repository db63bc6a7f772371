// Multiplies each pixel by its row's gate and its column's, with the channels in SIMD lanes.
#include "common/parallel.h"
#include "common/simd.h"
#include "dense/dense.h"

namespace pipeops {
namespace {

using V = Vec<float>;
constexpr int L = kLanes<float>;

// Waking another thread takes longer than a pass over a small image.
int threads_for(View<const float, 4> x, int most_threads) {
  return x.shape[0] * x.shape[1] * x.shape[2] * x.shape[3] < 1 << 15 ? 1 : most_threads;
}

}  // namespace

void apply_gates(const GatedImage<float>& gated, View<float, 4> out, int threads) {
  const int64_t height = out.shape[1], width = out.shape[2], channels = out.shape[3];
  parallel_for(out.shape[0] * height, threads_for(gated.pixels, threads), [&](int64_t line) {
    const int64_t image = line / height, row = line % height;
    const float* const row_gates = gated.rows.at(image, row);
    for (int64_t column = 0; column < width; ++column) {
      const float* const from = gated.pixels.at(image, row, column);
      const float* const column_gates = gated.columns.at(image, column);
      float* const to = out.at(image, row, column);
      for (int64_t c = 0; c < channels; c += L) {
        const auto get = [&](const float* at) { return load_some(at + c, 1, channels - c); };
        store_some(to + c, 1, channels - c, get(from) * get(row_gates) * get(column_gates));
      }
    }
  });
}

// A task has every pixel of one image for some channels, so no two tasks add to the same gate.
void apply_gates_backward(const GatedImage<float>& gated, View<const float, 4> grad,
                          View<float, 4> grad_pixels, View<float, 3> grad_rows,
                          View<float, 3> grad_columns, int threads) {
  constexpr int64_t kChannelsInATask = 64;
  const int64_t height = grad.shape[1], width = grad.shape[2], channels = grad.shape[3];
  const int64_t parts = ceil_div(channels, kChannelsInATask);
  parallel_for(grad.shape[0] * parts, threads_for(grad, threads), [&](int64_t task) {
    const int64_t image = task / parts, first = task % parts * kChannelsInATask;
    const int64_t end = std::min(first + kChannelsInATask, channels);
    for (int64_t row = 0; row < height; ++row) {
      for (int64_t c = first; c < end; c += L) {
        const auto get = [&](const float* at) { return load_some(at + c, 1, end - c); };
        const auto put = [&](float* at, V value) { store_some(at + c, 1, end - c, value); };
        const V row_gate = get(gated.rows.at(image, row));
        V row_sum{};
        for (int64_t column = 0; column < width; ++column) {
          const V column_gate = get(gated.columns.at(image, column));
          const V given = get(grad.at(image, row, column));
          const V product = given * get(gated.pixels.at(image, row, column));
          put(grad_pixels.at(image, row, column), given * row_gate * column_gate);
          row_sum += product * column_gate;
          float* const column_sum = grad_columns.at(image, column);
          put(column_sum, (row > 0 ? get(column_sum) : V{}) + product * row_gate);
        }
        put(grad_rows.at(image, row), row_sum);
      }
    }
  });
}

}  // namespace pipeops

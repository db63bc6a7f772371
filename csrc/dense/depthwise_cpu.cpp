// A depthwise convolution of images, with the channels in SIMD lanes.
#include "common/buffer.h"
#include "common/parallel.h"
#include "common/rows.h"
#include "dense/taps_cpu.h"

namespace pipeops {
namespace {

using V = Vec<float>;
constexpr int L = kLanes<float>;

// Returns the weights as (vectors of channels, taps).
Buffer<V> packed_weights(View<const float, 4> weight) {
  const int64_t channels = weight.shape[0], taps = weight.shape[2] * weight.shape[3];
  Buffer<V> packed(ceil_div(channels, L) * taps);
  for (int64_t c = 0; c < channels; c += L) {
    const Region<const float> region{weight.at(c), channels - c, taps, 1};
    read_rows<1>(region, taps, reinterpret_cast<float*>(&packed[c / L * taps]));
  }
  return packed;
}

// Calls visit(image, row, column) for one of `parts` equal shares of a batch's pixels.
template <class Visit>
PIPEOPS_INLINE void for_each_pixel(const int64_t (&shape)[4], int64_t part, int64_t parts,
                                   Visit visit) {
  const int64_t height = shape[2], width = shape[3];
  const Range pixels = Range{0, shape[0] * height * width}.share(part, parts);
  for (int64_t line = pixels.first / width; line * width < pixels.end; ++line) {
    const int64_t image = line / height, row = line % height;
    const int64_t end = std::min(pixels.end - line * width, width);
    for (int64_t column = std::max<int64_t>(pixels.first - line * width, 0); column < end;
         ++column) {
      visit(image, row, column);
    }
  }
}

// Calls visit(vectors, first_channel) for groups of 4, 2 or 1 vectors of channels. A group shares
// the loops over the taps, and its sums hide each other's latency.
template <class Visit>
PIPEOPS_INLINE void for_each_group(int64_t channels, Visit visit) {
  int64_t first = 0;
  unroll<3>([&](auto shift) PIPEOPS_INLINE_LAMBDA {
    constexpr int kVectors = 4 >> shift;
    for (; first + (kVectors - 1) * L < channels; first += kVectors * L) {
      visit(std::integral_constant<int, kVectors>{}, first);
    }
  });
}

// Calls visit(v, lanes) for each vector of a group, of which only the last may be partly filled.
template <int Vectors, class Visit>
PIPEOPS_INLINE void for_each_vector(int64_t channels_left, Visit visit) {
  unroll<Vectors>(
      [&](auto v) PIPEOPS_INLINE_LAMBDA { visit(v, v + 1 < Vectors ? L : channels_left - v * L); });
}

// Returns a number of tasks for an image, each of which is long enough to repay a thread.
int64_t tasks_for(const int64_t (&shape)[4]) {
  return ceil_div(shape[0] * shape[1] * shape[2] * shape[3], 1 << 14);
}

}  // namespace

void depthwise_convolution(const ImageConvolution<float>& convolution, View<const float, 1> bias,
                           View<float, 4> out, int threads) {
  const Buffer<V> packed = packed_weights(convolution.weight);
  const std::array<Axis, 2> axes = axes_of(convolution, out.shape);
  const int64_t tasks = tasks_for(out.shape);
  // The task holds copies of the views, which the compiler then knows that no store changes.
  parallel_for(tasks, threads, [&](int64_t task) {
    const View<const float, 4> x = convolution.x;
    const View<float, 4> y = out;
    const Axis down = axes[0], across = axes[1];
    const int64_t channels = x.shape[1], taps = down.taps * across.taps;
    const V* const all_weights = packed.data();
    for_each_pixel(y.shape, task, tasks, [&](int64_t image, int64_t row, int64_t column) {
      const Range rows = down.taps_inside(row), columns = across.taps_inside(column);
      for_each_group(channels, [&](auto vectors, int64_t c) PIPEOPS_INLINE_LAMBDA {
        V sums[vectors] = {};
        for (int64_t i = rows.first; i < rows.end; ++i) {
          const float* from =
              x.at(image, 0, down.input_of(row, i), across.input_of(column, columns.first)) + c;
          const V* weights = all_weights + c / L * taps + i * across.taps + columns.first;
          for (int64_t j = columns.size(); j > 0; --j, ++weights, from += x.stride[3]) {
            for_each_vector<vectors>(channels - c, [&](auto v, int64_t n) PIPEOPS_INLINE_LAMBDA {
              sums[v] += load_some(from + v * L, 1, n) * weights[v * taps];
            });
          }
        }
        float* const to = y.at(image, 0, row, column) + c;
        for_each_vector<vectors>(channels - c, [&](auto v, int64_t n) PIPEOPS_INLINE_LAMBDA {
          if (bias.data) sums[v] += load_some(bias.data + c + v * L, 1, n);
          store_some(to + v * L, 1, n, sums[v]);
        });
      });
    });
  });
}

// Each input pixel gathers from the outputs that read it, so no two tasks write to one place.
void depthwise_convolution_backward(const ImageConvolution<float>& convolution,
                                    View<const float, 4> grad, View<float, 4> grad_x,
                                    View<float, 3> partial_sums, int threads) {
  const Buffer<V> packed = packed_weights(convolution.weight);
  const std::array<Axis, 2> axes = axes_of(convolution, grad.shape);
  const int64_t parts = partial_sums.shape[0];
  parallel_for(parts, threads, [&](int64_t part) {
    const View<const float, 4> x = convolution.x, grad_y = grad;
    const View<float, 4> to = grad_x;
    const Axis down = axes[0], across = axes[1];
    const int64_t channels = x.shape[1], taps = down.taps * across.taps;
    const int64_t vectors_in_all = ceil_div(channels, L);
    const Buffer<V> totals(vectors_in_all * (taps + 1));
    V* const grad_weights = totals.data();
    V* const grad_bias = grad_weights + vectors_in_all * taps;
    std::fill_n(grad_weights, vectors_in_all * (taps + 1), V{});
    const V* const weights = packed.data();
    for_each_pixel(x.shape, part, parts, [&](int64_t image, int64_t row, int64_t column) {
      const Range rows = down.outputs_reading(row), columns = across.outputs_reading(column);
      for_each_group(channels, [&](auto vectors, int64_t c) PIPEOPS_INLINE_LAMBDA {
        V sums[vectors] = {}, values[vectors];
        for_each_vector<vectors>(channels - c, [&](auto v, int64_t n) PIPEOPS_INLINE_LAMBDA {
          values[v] = load_some(x.at(image, 0, row, column) + c + v * L, 1, n);
        });
        for (int64_t i = rows.first; i < rows.end; ++i) {
          const float* from = grad_y.at(image, 0, i, 0) + c;
          int64_t tap = c / L * taps + (row - down.input_of(i, 0)) * across.taps + column -
                        across.input_of(columns.first, 0);
          for (int64_t j = columns.first; j < columns.end; ++j, tap -= across.stride) {
            for_each_vector<vectors>(channels - c, [&](auto v, int64_t n) PIPEOPS_INLINE_LAMBDA {
              const V given = load_some(from + j * grad_y.stride[3] + v * L, 1, n);
              sums[v] += given * weights[tap + v * taps];
              grad_weights[tap + v * taps] += given * values[v];
            });
          }
        }
        for_each_vector<vectors>(channels - c, [&](auto v, int64_t n) PIPEOPS_INLINE_LAMBDA {
          store_some(to.at(image, 0, row, column) + c + v * L, 1, n, sums[v]);
        });
      });
    });
    for_each_pixel(grad_y.shape, part, parts, [&](int64_t image, int64_t row, int64_t column) {
      for (int64_t c = 0; c < channels; c += L) {
        grad_bias[c / L] += load_some(grad_y.at(image, 0, row, column) + c, 1, channels - c);
      }
    });
    for (int64_t c = 0; c < channels; c += L) {
      const int64_t lanes = channels - c;
      for (int64_t tap = 0; tap < taps; ++tap) {
        store_some(partial_sums.at(part, tap, c), 1, lanes, grad_weights[c / L * taps + tap]);
      }
      store_some(partial_sums.at(part, taps, c), 1, lanes, grad_bias[c / L]);
    }
  });
}

}  // namespace pipeops

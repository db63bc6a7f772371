#include "image/planar.h"

#include <cmath>
#include <vector>

#include "common/panels.h"

namespace pipeops {
namespace {

// All that follows a sum.
template <class T>
class Finish {
 public:
  explicit Finish(const Planar<T>& planar)
      : activation_(planar.activation),
        scales_(round_up(planar.weight.shape[0], kLanes<T>), 1),
        shifts_(scales_.size()) {
    for (int64_t c = 0; c < planar.weight.shape[0]; ++c) {
      if (planar.bias.data) shifts_[c] = *planar.bias.at(c);
      if (!planar.mean.data) continue;
      scales_[c] = *planar.gain.at(c) / std::sqrt(*planar.variance.at(c) + T(planar.epsilon));
      shifts_[c] = (shifts_[c] - *planar.mean.at(c)) * scales_[c] + *planar.offset.at(c);
    }
  }

  PIPEOPS_INLINE Vec<T> operator()(Vec<T> sum, int64_t channel) const {
    const Vec<T> value = sum * load(&scales_[channel]) + load(&shifts_[channel]), zero{};
    if (activation_ == kIdentity) return value;
    if (activation_ == kRelu) return at_least(value, zero);
    return value * at_most(at_least(value * T(1.0 / 6) + T(0.5), zero), splat<T>(1));
  }

 private:
  int64_t activation_;
  std::vector<T> scales_, shifts_;
};

}  // namespace

template <class T>
void pointwise_conv(const Planar<T>& planar, View<T, 4> out, int threads) {
  constexpr int L = kLanes<T>;
  const View<const T, 4> weight = planar.weight;
  const int64_t outputs = weight.shape[0], inputs = weight.shape[1];
  const Finish<T> finish(planar);
  Panels<T> panels(ceil_div(outputs, 3 * L), inputs);
  const auto columns = [&](int64_t panel, int64_t vector) {
    const int64_t first = std::min((3 * panel + vector) * L, outputs);
    return Region<const T>{weight.at(first), outputs - first, weight.stride[0], weight.stride[1]};
  };
  const auto step = [&]<int Rows>(int64_t, std::integral_constant<int, Rows>, int64_t panel,
                                  int64_t row) {
    Vec<T> sums[Rows][3] = {};
    panels.multiply(planar.pixels.data + row * inputs, inputs, panel, sums);
    T* const to = out.data + row * outputs;
    unroll<3>([&, width = outputs](auto v) PIPEOPS_INLINE_LAMBDA {
      const int64_t channel = (3 * panel + v) * L;
      if (channel >= width) return;
      unroll<Rows>([&](auto r) PIPEOPS_INLINE_LAMBDA { sums[r][v] = finish(sums[r][v], channel); });
      unroll<Rows>([&](auto r) PIPEOPS_INLINE_LAMBDA {
        store_some(to + r * width + channel, 1, width - channel, sums[r][v]);
      });
    });
  };
  panels.walk(1, out.shape[0] * out.shape[1] * out.shape[2], threads, columns, step);
}

template <class T>
void depthwise_conv(const Planar<T>& planar, View<T, 4> out, int threads) {
  constexpr int L = kLanes<T>;
  const View<const T, 4> x = planar.pixels, weight = planar.weight;
  const int64_t channels = x.shape[3], vectors = ceil_div(channels, L), stride = planar.stride;
  const int64_t tall = weight.shape[2], wide = weight.shape[3];
  const Finish<T> finish(planar);
  const Buffer<Vec<T>> packed(tall * wide * vectors);
  for (int64_t tap = 0; tap < tall * wide; ++tap) {
    for (int64_t v = 0; v < vectors; ++v) {
      packed[tap * vectors + v] = load_some(weight.at(v * L, 0, tap / wide, tap % wide),
                                            weight.stride[0], channels - v * L);
    }
  }
  // The taps that fall inside the image.
  const auto inside = [](int64_t start, int64_t taps, int64_t size) {
    return Range{std::max<int64_t>(-start, 0), std::min(taps, size - start)};
  };
  const auto pixel = [=, &finish, taps = packed.data()](const T* corner, Range down, Range across,
                                                        T* to) PIPEOPS_INLINE_LAMBDA {
    const auto strip = [&](auto width, int64_t first, int64_t lanes) PIPEOPS_INLINE_LAMBDA {
      Vec<T> sums[width] = {};
      for (int64_t i = down.first; i < down.end; ++i) {
        for (int64_t j = across.first; j < across.end; ++j) {
          const T* const from = corner + i * x.stride[1] + j * x.stride[2] + first * L;
          const Vec<T>* const tap = taps + (i * wide + j) * vectors + first;
          unroll<width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
            sums[v] += tap[v] * load_some(from + v * L, 1, lanes);
          });
        }
      }
      unroll<width>([&](auto v)
                        PIPEOPS_INLINE_LAMBDA { sums[v] = finish(sums[v], (first + v) * L); });
      unroll<width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
        store_some(to + (first + v) * L, 1, lanes, sums[v]);
      });
    };
    int64_t v = 0;
    unroll<3>([&](auto halvings) PIPEOPS_INLINE_LAMBDA {
      constexpr int kWidth = 4 >> halvings;
      for (; (v + kWidth) * L <= channels; v += kWidth) {
        strip(std::integral_constant<int, kWidth>{}, v, L);
      }
    });
    if (v < vectors) strip(std::integral_constant<int, 1>{}, v, channels - v * L);
  };
  parallel_for(out.shape[0] * out.shape[1], threads, [=](int64_t row) {
    const int64_t b = row / out.shape[1], h = row % out.shape[1], top = h * stride - tall / 2;
    const Range down = inside(top, tall, x.shape[1]);
    for (int64_t w = 0; w < out.shape[2]; ++w) {
      const int64_t left = w * stride - wide / 2;
      const Range across = inside(left, wide, x.shape[2]);
      // Constant ranges, so that the commonest case is unrolled.
      if (down.first == 0 && down.end == 3 && across.first == 0 && across.end == 3) {
        pixel(x.at(b, top, left), {0, 3}, {0, 3}, out.at(b, h, w));
      } else {
        pixel(x.at(b, top, left), down, across, out.at(b, h, w));
      }
    }
  });
}

#define PIPEOPS_INSTANTIATE(T)                                     \
  template void pointwise_conv(const Planar<T>&, View<T, 4>, int); \
  template void depthwise_conv(const Planar<T>&, View<T, 4>, int);
PIPEOPS_INSTANTIATE(float)
PIPEOPS_INSTANTIATE(double)

}  // namespace pipeops

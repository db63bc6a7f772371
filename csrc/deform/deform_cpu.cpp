#include "common/parallel.h"
#include "deform/tile_cpu.h"

namespace pipeops {
namespace {

constexpr int kWidest = 4;

// Calls body(width, first, count) over a group's channels, in strips of 4, 2 or 1 vectors.
template <class T, class Body>
void for_each_strip(const Sampling<T>& sampling, int64_t group, Body body) {
  constexpr int L = kLanes<T>;
  int64_t first = group * sampling.group_channels();
  const int64_t end = first + sampling.group_channels();
  unroll<3>([&](auto halvings) {
    constexpr int width = kWidest >> halvings;
    for (; end - first > (width - 1) * L; first += width * L) {
      body(std::integral_constant<int, width>{}, first, std::min<int64_t>(width * L, end - first));
    }
  });
}

template <class T>
class Sampler {
  static constexpr int L = kLanes<T>, kSteps = Tile<T>::kSteps;

 public:
  explicit Sampler(const Sampling<T>& sampling)
      : s_(sampling),
        tile_(sampling),
        left_(sampling.taps() * kSteps),
        right_(sampling.taps() * kSteps),
        out_rows_(kSteps * kWidest) {}

  void forward(int64_t signal, int64_t group, int64_t first, View<T, 3> out) {
    locate(signal, group, first);
    for_each_strip(s_, group, [&](auto width, int64_t channel, int64_t count) {
      tile_.template read<width>(region_of(s_.x, signal, channel, count), x_rows_.data());
      s_.taps() == 3 ? interpolate<width, 3>() : interpolate<width, 0>();
      write_rows(out_rows_.data(), tile_.steps(), width, region_of(out, signal, channel, count).from(first));
    });
  }

  void backward(int64_t signal, int64_t group, int64_t first, View<const T, 3> grad_out,
                View<T, 3> grad_x, View<T, 4> grad_offsets, View<T, 4> grad_weights) {
    locate(signal, group, first);
    const int64_t slots = s_.taps() * kSteps;
    grad_rows_.reserve(tile_.rows() * kWidest);
    std::fill_n(left_dots_.reserve(slots), slots, T{0});
    std::fill_n(slope_dots_.reserve(slots), slots, T{0});
    for_each_strip(s_, group, [&](auto width, int64_t channel, int64_t count) {
      tile_.template read<width>(region_of(s_.x, signal, channel, count), x_rows_.data());
      read_rows(region_of(grad_out, signal, channel, count).from(first), tile_.steps(), width,
                out_rows_.data());
      add_dots<width>();
      scatter<width>();
      tile_.template add<width>(grad_rows_.data(), region_of(grad_x, signal, channel, count));
    });
    for (int64_t k = 0; k < s_.taps(); ++k) {
      for (int64_t t = 0, i = k * kSteps; t < tile_.steps(); t += L, i += L) {
        const Vec<T> slope = load(&slope_dots_[i]);
        store_some(grad_weights.at(signal, group, k, first + t), 1, tile_.steps() - t,
                   load(&left_dots_[i]) + load(tile_.fraction() + i) * slope);
        store_some(grad_offsets.at(signal, group, k, first + t), 1, tile_.steps() - t,
                   load(tile_.weight() + i) * slope * T(s_.offset_scale));
      }
    }
  }

 private:
  void locate(int64_t signal, int64_t group, int64_t first) {
    tile_.locate(signal, group, first);
    x_rows_.reserve(tile_.rows() * kWidest);
    for (int64_t k = 0; k < s_.taps(); ++k) {
      for (int64_t i = k * kSteps; i < k * kSteps + tile_.steps(); i += L) {
        const Vec<T> weight = load(tile_.weight() + i), fraction = load(tile_.fraction() + i);
        store(&left_[i], weight * (1 - fraction));
        store(&right_[i], weight * fraction);
      }
    }
  }

  // Taps is the number of taps, or 0 if it is known only at run time.
  template <int Width, int Taps>
  void interpolate() {
    const int64_t slots = (Taps ? Taps : s_.taps()) * kSteps, steps = tile_.steps();
    const Vec<T>* __restrict x = x_rows_.data();
    const T *__restrict left = left_.data(), *__restrict right = right_.data();
    const int32_t* __restrict row = tile_.row();
    Vec<T>* __restrict out = out_rows_.data();
    for (int64_t t = 0; t < steps; ++t) {
      Vec<T> total[Width] = {};
      for (int64_t k = 0; k < slots; k += kSteps) {
        const Vec<T>* const pair = x + int64_t{row[k + t]} * Width;
        unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
          total[v] += left[k + t] * pair[v];
          total[v] += right[k + t] * pair[Width + v];
        });
      }
      unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA { out[t * Width + v] = total[v]; });
    }
  }

  // Over the strip's channels: the output's gradient times each tap's left sample, and its slope.
  template <int Width>
  void add_dots() {
    const int64_t steps = tile_.steps();
    for (int64_t k = 0; k < s_.taps(); ++k) {
      for (int64_t first = 0; first < steps; first += L) {
        Vec<T> lefts[L] = {}, slopes[L] = {};
        unroll<L>([&](auto lane) PIPEOPS_INLINE_LAMBDA {
          const int64_t t = std::min(first + lane, steps - 1);
          const Vec<T>* const pair = &x_rows_[int64_t{tile_.row()[k * kSteps + t]} * Width];
          unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
            lefts[lane] += out_rows_[t * Width + v] * pair[v];
            slopes[lane] += out_rows_[t * Width + v] * (pair[Width + v] - pair[v]);
          });
        });
        const int64_t i = k * kSteps + first;
        store(&left_dots_[i], load(&left_dots_[i]) + sum_each(lefts));
        store(&slope_dots_[i], load(&slope_dots_[i]) + sum_each(slopes));
      }
    }
  }

  template <int Width>
  void scatter() {
    Vec<T>* __restrict rows = grad_rows_.data();
    const Vec<T>* __restrict grad = out_rows_.data();
    const T *__restrict left = left_.data(), *__restrict right = right_.data();
    const int32_t* __restrict row = tile_.row();
    std::fill_n(rows, tile_.rows() * Width, Vec<T>{});
    const int64_t slots = s_.taps() * kSteps, steps = tile_.steps();
    for (int64_t k = 0; k < slots; k += kSteps) {
      // Neighbouring outputs hit the same rows; visiting them apart avoids waiting on stores.
      for (int64_t phase = 0; phase < 8; ++phase) {
        for (int64_t t = phase; t < steps; t += 8) {
          Vec<T>* const pair = rows + int64_t{row[k + t]} * Width;
          const T left_weight = left[k + t], right_weight = right[k + t];
          unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
            pair[v] += left_weight * grad[t * Width + v];
            pair[Width + v] += right_weight * grad[t * Width + v];
          });
        }
      }
    }
  }

  const Sampling<T>& s_;
  Tile<T> tile_;
  Buffer<T> left_, right_, left_dots_, slope_dots_;
  Buffer<Vec<T>> x_rows_, out_rows_, grad_rows_;
};

template <class T>
void clear(Region<T> region, int64_t length) {
  if (region.channels_last()) {
    for (int64_t t = 0; t < length; ++t) std::fill_n(region.from(t).data, region.channels, T{0});
  } else {
    for (int64_t c = 0; c < region.channels; ++c) {
      std::fill_n(region.data + c * region.channel_stride, length, T{0});
    }
  }
}

}  // namespace

template <class T>
void deform_sample(const Sampling<T>& sampling, View<T, 3> out, int threads) {
  const int64_t groups = sampling.groups(), tiles = ceil_div(sampling.outputs(), Tile<T>::kSteps);
  const bool channels_last = out.stride[2] != 1;
  parallel_workers(out.shape[0] * groups * tiles, threads, [&] {
    return [&, sampler = Sampler<T>(sampling)](int64_t task) mutable {
      // Neighbouring tasks are neighbours in memory.
      const int64_t within = task % (groups * tiles);
      const int64_t group = channels_last ? within % groups : within / tiles;
      const int64_t tile = channels_last ? within / groups : within % tiles;
      sampler.forward(task / (groups * tiles), group, tile * Tile<T>::kSteps, out);
    };
  });
}

// One thread owns all of a group's input gradient, so there are no atomics and the bits repeat.
template <class T>
void deform_sample_backward(const Sampling<T>& sampling, View<const T, 3> grad_out,
                            View<T, 3> grad_x, View<T, 4> grad_offsets, View<T, 4> grad_weights, int threads) {
  const int64_t groups = sampling.groups(), channels = sampling.group_channels();
  parallel_workers(grad_out.shape[0] * groups, threads, [&] {
    return [&, sampler = Sampler<T>(sampling)](int64_t task) mutable {
      const int64_t signal = task / groups, group = task % groups;
      clear(region_of(grad_x, signal, group * channels, channels), grad_x.shape[2]);
      for (int64_t first = 0; first < sampling.outputs(); first += Tile<T>::kSteps) {
        sampler.backward(signal, group, first, grad_out, grad_x, grad_offsets, grad_weights);
      }
    };
  });
}

#define PIPEOPS_INSTANTIATE(T)                                      \
  template void deform_sample(const Sampling<T>&, View<T, 3>, int); \
  template void deform_sample_backward(const Sampling<T>&, View<const T, 3>, View<T, 3>, View<T, 4>, View<T, 4>, int);
PIPEOPS_INSTANTIATE(float)
PIPEOPS_INSTANTIATE(double)

}  // namespace pipeops

#include "common/parallel.h"
#include "deform/tile_cpu.h"

namespace pipeops {
namespace {

constexpr int kWidest = 4;
constexpr int kAhead = 32;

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
        out_staging_(kSteps * kWidest * L) {}

  // Comes before forward() or backward(). No tap reads past the sample that it returns.
  int64_t locate(int64_t signal, int64_t group, int64_t first) {
    tile_.locate(signal, group, first);
    const T* __restrict weight = tile_.weight.data(), * __restrict fraction = tile_.fraction.data();
    T* __restrict left = left_.data(), * __restrict right = right_.data();
    const int64_t slots = s_.taps() * kSteps, steps = tile_.steps;
    for (int64_t k = 0; k < slots; k += kSteps) {
      for (int64_t i = k; i < k + steps; ++i) {
        left[i] = weight[i] * (1 - fraction[i]);
        right[i] = weight[i] * fraction[i];
      }
    }
    return tile_.end_sample();
  }

  void forward(int64_t signal, int64_t group, int64_t first, View<T, 3> out) {
    for_each_strip(s_, group, [&](auto width, int64_t channel, int64_t count) {
      const Rows<const T> x =
          tile_.template read<width>(region_of(s_.x, signal, channel, count), x_staging_);
      fill_rows<width>(region_of(out, signal, channel, count).from(first), tile_.steps,
                       out_staging_.data(), [&](Rows<T> rows) {
                         s_.taps() == 3 ? interpolate<width, 3>(x, rows)
                                        : interpolate<width, 0>(x, rows);
                       });
    });
  }

  void backward(int64_t signal, int64_t group, int64_t first, View<const T, 3> grad_out,
                View<T, 3> grad_x, View<T, 4> grad_offsets, View<T, 4> grad_weights) {
    const int64_t slots = s_.taps() * kSteps;
    std::fill_n(left_dots_.reserve(slots), slots, T{0});
    std::fill_n(slope_dots_.reserve(slots), slots, T{0});
    for_each_strip(s_, group, [&](auto width, int64_t channel, int64_t count) {
      const Rows<const T> grad =
          as_rows<width>(region_of(grad_out, signal, channel, count).from(first), tile_.steps,
                         out_staging_.data());
      add_dots<width>(
          tile_.template read<width>(region_of(s_.x, signal, channel, count), x_staging_), grad);
      tile_.template add<width>(region_of(grad_x, signal, channel, count), x_staging_,
                                [&](Rows<T> rows) { scatter<width>(grad, rows); });
    });
    const int64_t steps = tile_.steps;
    for (int64_t k = 0; k < s_.taps(); ++k) {
      T *const weights = grad_weights.at(signal, group, k, first), *const offsets = grad_offsets.at(
                                                                       signal, group, k, first);
      for (int64_t t = 0, i = k * kSteps; t < steps; t += L, i += L) {
        const Vec<T> slope = load(&slope_dots_[i]);
        store_some(weights + t, 1, steps - t,
                   load(&left_dots_[i]) + load(&tile_.fraction[i]) * slope);
        store_some(offsets + t, 1, steps - t, load(&tile_.weight[i]) * slope * T(s_.offset_scale));
      }
    }
  }

 private:
  // Taps is the number of taps, or 0 if it is known only at run time.
  template <int Width, int Taps>
  void interpolate(Rows<const T> x, Rows<T> out) const {
    const int64_t slots = (Taps ? Taps : s_.taps()) * kSteps, steps = tile_.steps;
    const T *const left = left_.data(), *const right = right_.data();
    const int32_t* const row = tile_.row.data();
    for (int64_t t = 0; t < steps; ++t) {
      prefetch_row<Width>(x, t + kAhead);
      prefetch_row<Width>(out, t + kAhead);
      Vec<T> lefts[Width] = {}, rights[Width] = {};
      for (int64_t k = 0; k < slots; k += kSteps) {
        const T* const pair = x.at(row[k + t]);
        unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
          lefts[v] += left[k + t] * load(pair + v * L);
          rights[v] += right[k + t] * load(pair + x.stride + v * L);
        });
      }
      unroll<Width>([&](auto v)
                        PIPEOPS_INLINE_LAMBDA { store(out.at(t, v), lefts[v] + rights[v]); });
    }
  }

  // Over a strip's channels: the output's gradient times each tap's left sample, and its slope.
  template <int Width>
  void add_dots(Rows<const T> x, Rows<const T> grad) {
    const int64_t slots = s_.taps() * kSteps, steps = tile_.steps;
    const int32_t* const row = tile_.row.data();
    for (int64_t first = 0; first < steps; first += L) {
      for (int64_t k = 0; k < slots; k += kSteps) {
        Vec<T> lefts[L], slopes[L];
        unroll<L>([&](auto lane) PIPEOPS_INLINE_LAMBDA {
          const int64_t t = std::min(first + lane, steps - 1);
          const T* const pair = x.at(row[k + t]);
          if (k == 0) {
            prefetch_row<Width>(x, t + kAhead);
            prefetch_row<Width>(grad, t + kAhead);
          }
          unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
            const Vec<T> by = in_register(load(grad.at(t, v))),
                         left = in_register(load(pair + v * L));
            const Vec<T> slope = load(pair + x.stride + v * L) - left;
            lefts[lane] = v == 0 ? by * left : lefts[lane] + by * left;
            slopes[lane] = v == 0 ? by * slope : slopes[lane] + by * slope;
          });
        });
        T *const left = &left_dots_[k + first], *const slope = &slope_dots_[k + first];
        store(left, sum_each(lefts) + load(left));
        store(slope, sum_each(slopes) + load(slope));
      }
    }
  }

  template <int Width>
  void scatter(Rows<const T> grad, Rows<T> rows) const {
    const int64_t slots = s_.taps() * kSteps, steps = tile_.steps;
    const T *const left = left_.data(), *const right = right_.data();
    const int32_t* const row = tile_.row.data();
    for (int64_t k = 0; k < slots; k += kSteps) {
      // Neighbouring outputs hit the same rows; visiting them apart avoids waiting on stores.
      for (int64_t phase = 0; phase < 9; ++phase) {
        for (int64_t t = phase; t < steps; t += 9) {
          T* const pair = rows.at(row[k + t]);
          const T left_weight = left[k + t], right_weight = right[k + t];
          unroll<Width>([&](auto v) PIPEOPS_INLINE_LAMBDA {
            const Vec<T> by = load(grad.at(t, v));
            T *const first = pair + v * L, *const second = first + rows.stride;
            store(first, load(first) + left_weight * by);
            store(second, load(second) + right_weight * by);
          });
        }
      }
    }
  }

  const Sampling<T>& s_;
  Tile<T> tile_;
  Buffer<T> left_, right_, left_dots_, slope_dots_, x_staging_, out_staging_;
};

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
      sampler.locate(task / (groups * tiles), group, tile * Tile<T>::kSteps);
      sampler.forward(task / (groups * tiles), group, tile * Tile<T>::kSteps, out);
    };
  });
}

// One thread owns all of a group's input gradient, so there are no atomics and the bits repeat.
template <class T>
void deform_sample_backward(const Sampling<T>& sampling, View<const T, 3> grad_out,
                            View<T, 3> grad_x, View<T, 4> grad_offsets, View<T, 4> grad_weights,
                            int threads) {
  const int64_t groups = sampling.groups(), channels = sampling.group_channels();
  const int64_t signals = grad_x.shape[0], length = grad_x.shape[2];
  if (signals == 0) return;
  // Channels-last groups share cache lines, so a task takes as many as leaves enough tasks.
  const int64_t together =
      grad_x.stride[2] == 1 ? 1 : ceil_div(groups, ceil_div(4 * threads, signals));
  const int64_t parts = ceil_div(groups, together);
  parallel_workers(signals * parts, threads, [&] {
    return [&, sampler = Sampler<T>(sampling)](int64_t task) mutable {
      const int64_t signal = task / parts, first_group = task % parts * together;
      const int64_t end_group = std::min(first_group + together, groups);
      const Region<T> mine =
          region_of(grad_x, signal, first_group * channels, (end_group - first_group) * channels);
      // Zeroing just ahead of the taps leaves the lines in cache for them.
      int64_t cleared = 0;
      const auto clear_to = [&](int64_t end) {
        if (end > cleared) clear(mine, std::exchange(cleared, end), end);
      };
      for (int64_t first = 0; first < sampling.outputs(); first += Tile<T>::kSteps) {
        for (int64_t group = first_group; group < end_group; ++group) {
          clear_to(sampler.locate(signal, group, first));
          sampler.backward(signal, group, first, grad_out, grad_x, grad_offsets, grad_weights);
        }
      }
      clear_to(length);
    };
  });
}

PIPEOPS_INSTANTIATE_DEFORM(float)
PIPEOPS_INSTANTIATE_DEFORM(double)

}  // namespace pipeops

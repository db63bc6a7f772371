// The taps of a run of outputs, and a dense copy of the samples that they read.
//
// With the channels in the lanes, a tap is two neighbouring rows whatever the memory order.
// Rows 0 and 1 are zero, and stand for everything outside the signal.
#pragma once

#include <limits>

#include "common/buffer.h"
#include "common/rows.h"
#include "deform/deform.h"

namespace pipeops {

template <class T>
class Tile {
  static constexpr int L = kLanes<T>, D = kLanes<double>;
  using Wide = Vec<double>;
  using Narrow = typename VectorOf<T, D>::type;
  using Rows = typename VectorOf<int32_t, D>::type;

 public:
  // Outputs in a tile, and the distance between taps in row(), fraction() and weight().
  static constexpr int kSteps = 256;

  explicit Tile(const Sampling<T>& sampling)
      : sampling_(sampling),
        taps_(sampling.taps()),
        whole_(taps_ * kSteps),
        row_(taps_ * kSteps),
        fraction_(taps_ * kSteps),
        weight_(taps_ * kSteps) {}

  void locate(int64_t signal, int64_t group, int64_t first) {
    steps_ = std::min<int64_t>(kSteps, sampling_.outputs() - first);
    const Sampling<T> s = sampling_;
    const double length = s.x.shape[2];
    Wide lowest = splat(length), highest = splat(-2.0);
    for (int64_t k = 0; k < taps_; ++k) {
      T* const fraction = &fraction_[k * kSteps];
      double* const wholes = &whole_[k * kSteps];
      copy_tap(s.offsets.at(signal, group, k, first), s.offsets.stride[3], fraction);
      copy_tap(s.weights.at(signal, group, k, first), s.weights.stride[3], &weight_[k * kSteps]);
      Wide centre = double(s.centre(first)) + lane_numbers<double>() * double(s.stride);
      for (int64_t t = 0; t < steps_; t += D, centre += double(D * s.stride)) {
        Narrow offset;
        std::memcpy(&offset, fraction + t, sizeof offset);
        const Wide shift = at_least(
            at_most(s.shift(k, __builtin_convertvector(offset, Wide)), splat(0x1p50)), splat(-0x1p50));
        const Wide nearest = (shift + 0x1.8p52) - 0x1.8p52;
        const Wide floor = nearest - (nearest > shift ? splat(1.0) : Wide{});
        const Narrow rest = __builtin_convertvector(shift - floor, Narrow);
        std::memcpy(fraction + t, &rest, sizeof rest);
        // A tap that misses the signal gets NaN, which the comparisons below pass over.
        const Wide position = centre + floor;
        const Wide whole = (position >= -1.0) & (position < length) ? position : splat(kMissed);
        store(wholes + t, whole);
        lowest = at_most(lowest, whole);
        highest = at_least(highest, whole);
      }
    }
    double low = lowest[0], high = highest[0];
    for (int lane = 1; lane < D; ++lane) {
      low = std::min(low, lowest[lane]);
      high = std::max(high, highest[lane]);
    }
    first_sample_ = low;
    samples_ = std::max(0.0, high + 2 - low);
    // Taps far apart get two rows each instead of one window over all of them.
    windowed_ = samples_ <= 8 * taps_ * kSteps;
    if (!windowed_) samples_ = 2 * taps_ * steps_;
    number_rows();
  }

  int64_t steps() const { return steps_; }
  int64_t rows() const { return 2 + samples_; }
  const int32_t* row() const { return row_.data(); }
  const T* fraction() const { return fraction_.data(); }
  const T* weight() const { return weight_.data(); }

  template <int Width>
  void read(Region<const T> x, Vec<T>* rows) const {
    std::fill_n(rows, 2 * Width, Vec<T>{});
    for_each_run([&](int64_t row, int64_t sample, int64_t count) {
      if (sample < 0) std::fill_n(rows + row * Width, Width, Vec<T>{});
      if (sample + count > x_length()) std::fill_n(rows + (row + count - 1) * Width, Width, Vec<T>{});
      const auto [first, end] = within_signal(sample, count);
      read_rows(x.from(first), end - first, Width, rows + (row + first - sample) * Width);
    });
  }

  // The adjoint of read().
  template <int Width>
  void add(const Vec<T>* rows, Region<T> x) const {
    for_each_run([&](int64_t row, int64_t sample, int64_t count) {
      const auto [first, end] = within_signal(sample, count);
      write_rows<true>(rows + (row + first - sample) * Width, end - first, Width, x.from(first));
    });
  }

 private:
  static constexpr double kMissed = std::numeric_limits<double>::quiet_NaN();

  int64_t x_length() const { return sampling_.x.shape[2]; }

  std::pair<int64_t, int64_t> within_signal(int64_t sample, int64_t count) const {
    return {std::max<int64_t>(sample, 0), std::min(sample + count, x_length())};
  }

  void copy_tap(const T* from, int64_t stride, T* to) const {
    for (int64_t t = 0; t < steps_; t += L) store(to + t, load_some(from + t * stride, stride, steps_ - t));
  }

  void number_rows() {
    for (int64_t k = 0; k < taps_; ++k) {
      for (int64_t t = 0; t < steps_; t += D) {
        const Wide whole = load(&whole_[k * kSteps + t]);
        const Wide row = windowed_ ? whole - double(first_sample_ - 2)
                                   : 2 * (lane_numbers<double>() + double(1 + k * steps_ + t));
        const Rows rows = __builtin_convertvector(whole == whole ? row : Wide{}, Rows);
        std::memcpy(&row_[k * kSteps + t], &rows, sizeof rows);
      }
    }
  }

  // Calls body(row, sample, count) for each run of rows that holds neighbouring samples.
  template <class Body>
  void for_each_run(Body body) const {
    const int64_t runs = windowed_ ? samples_ > 0 : taps_ * steps_;
    for (int64_t run = 0; run < runs; ++run) {
      const int64_t tap = run / steps_ * kSteps + run % steps_;
      if (!windowed_ && row_[tap] == 0) continue;
      body(2 + 2 * run, windowed_ ? first_sample_ : int64_t(whole_[tap]), windowed_ ? samples_ : 2);
    }
  }

  const Sampling<T>& sampling_;
  int64_t taps_;
  Buffer<double> whole_;
  Buffer<int32_t> row_;
  Buffer<T> fraction_, weight_;
  int64_t steps_ = 0, first_sample_ = 0, samples_ = 0;
  bool windowed_ = true;
};

}  // namespace pipeops

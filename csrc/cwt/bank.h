// A filter bank planned for overlap-save. ops/cwt/plan.py writes these tables.
#pragma once

#include "common/view.h"

namespace pipeops {

// Filters that share an FFT size, and so the forward transform of each block. Block b yields
// outputs [origin + b * step, origin + (b + 1) * step) and starts `margin` samples before them.
struct Group {
  int64_t size, step, margin, origin, blocks;
  int64_t first_filter, end_filter;
};

// A filter's spectrum is kept only over its band: `bins` real parts, then `bins` imaginary parts.
// The band's start and length are multiples of 16. It is evaluated at every 2^decimation-th sample.
struct Filter {
  int64_t row, first_bin, bins, spectrum_offset, decimation;
  int64_t edge_offset;  // scalogram only: where its decimation's edge weights start
};

template <class T>
struct Bank {
  View<const int64_t, 2> group_table, filter_table;
  View<const T, 1> coefficients;
  bool reflect;

  int64_t groups() const { return group_table.shape[0]; }
  int64_t filters() const { return filter_table.shape[0]; }
  const Group& group(int64_t i) const { return *reinterpret_cast<const Group*>(group_table.at(i)); }
  const Filter& filter(int64_t i) const {
    return *reinterpret_cast<const Filter*>(filter_table.at(i));
  }
};

// The sample that numpy.pad's "reflect" puts at `position`.
constexpr int64_t reflect_position(int64_t position, int64_t length) {
  if (length == 1) return 0;
  const int64_t period = 2 * length - 2;
  if (position < 0) position = -position;
  if (position >= period) position %= period;
  return position < length ? position : period - position;
}

}  // namespace pipeops

// Where a scalogram's columns lie, and how power known at a low rate is summed over them.
//
// Power is band-limited, so its samples p[j] at n = j * D determine it. Its sum over a column is D
// times the sum of the p[j] inside, plus edge(end) - edge(start), where an edge is a short weighted
// sum of the p[j] around a boundary. The weights depend on where it falls between two samples.
#pragma once

#include "cwt/bank.h"

namespace pipeops {

// Low-rate samples that an edge reads on each side. ops/cwt/pooling.py has the same numbers.
template <class T>
constexpr int kEdgeReach = sizeof(T) == 4 ? 16 : 32;

// How far from a column, in full-rate samples, power still counts towards it.
template <class T>
constexpr int64_t pooling_reach(const Filter& filter) {
  return filter.decimation ? int64_t{kEdgeReach<T>} << filter.decimation : 0;
}

// Python keeps length * width within 63 bits.
struct ColumnGrid {
  int64_t length, width;

  constexpr int64_t start(int64_t column) const { return column * length / width; }
  constexpr int64_t samples(int64_t column) const { return start(column + 1) - start(column); }

  // The column of a sample, or the nearest one for a position outside the signal.
  constexpr int64_t containing(int64_t position) const {
    return position < 0         ? 0
           : position >= length ? width - 1
                                : ((position + 1) * width - 1) / length;
  }

  // The columns within `reach` samples of a block.
  constexpr Range near(const Block& block, int64_t reach) const {
    return {containing(block.first - reach), containing(block.end() + reach) + 1};
  }

  // A bound on their number for any block and filter of a group, whose origin is its longest reach.
  constexpr int64_t most_near(const Group& group) const {
    const int64_t span = group.step - 2 * group.origin;
    return span < length ? span * width / length + 4 : width;
  }

  // Rounding can take the sum for a silent column just below zero.
  static constexpr double mean(double sum, int64_t samples) { return sum < 0 ? 0 : sum / samples; }
};

struct Boundary {
  int64_t sample;  // the first low-rate sample at or past it
  int64_t phase;   // how far that sample is past it

  constexpr Boundary(int64_t position, int64_t decimation)
      : sample((position + (int64_t{1} << decimation) - 1) >> decimation),
        phase((sample << decimation) - position) {}
};

}  // namespace pipeops

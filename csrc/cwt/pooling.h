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

struct Boundary {
  int64_t sample;  // the first low-rate sample at or past it
  int64_t phase;   // how far that sample is past it

  constexpr Boundary(int64_t position, int64_t decimation)
      : sample((position + (int64_t{1} << decimation) - 1) >> decimation),
        phase((sample << decimation) - position) {}
};

}  // namespace pipeops

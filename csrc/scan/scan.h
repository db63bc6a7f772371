// Mamba's selective scan.
#pragma once

#include "common/executor.h"
#include "common/view.h"

namespace pipeops {

// Steps between checkpoints. ops/scan/division.py has the same number.
constexpr int kChunk = 128;

// A view with no data stands for an argument that was left out.
template <class T>
struct Scan {
  View<const T, 3> u, delta, z;  // (batch, dim, time)
  View<const T, 2> A;            // (dim, states)
  View<const T, 4> B, C;  // (batch, groups, states, time), or (1, dim, states, 1) if constant
  View<const T, 1> D, delta_bias;
  View<const T, 3> initial_state;  // (batch, dim, states)
  View<const int64_t, 1> lengths;
  // (batch, chunks, states, dim): the state at each chunk's start, which forward leaves for
  // backward.
  View<T, 4> checkpoints;
  bool softplus, B_varies, C_varies;

  // How the work is cut up. A run of `shared` channels reads one group of B and one of C, and is
  // divided into parts of `part_channels`. Time is divided into `segments`, on a GPU one a chunk;
  // the CUDA forward pass makes its own cut.
  int64_t shared, part_channels, segments;

  constexpr int64_t batch() const { return u.shape[0]; }
  constexpr int64_t dim() const { return u.shape[1]; }
  constexpr int64_t states() const { return A.shape[1]; }
  constexpr int64_t length(int64_t row) const {
    // A GPU's lengths are not checked while a graph is captured.
    const int64_t given = lengths.data ? *lengths.at(row) : u.shape[2];
    return given < 0 ? 0 : given < u.shape[2] ? given : u.shape[2];
  }
  constexpr int64_t parts() const { return dim() / shared * ceil_div(shared, part_channels); }
  constexpr Range channels_of(int64_t part) const {
    const int64_t in_run = ceil_div(shared, part_channels), run_end = (part / in_run + 1) * shared;
    const int64_t first = run_end - shared + part % in_run * part_channels;
    return {first, first + part_channels < run_end ? first + part_channels : run_end};
  }
};

template <class T>
struct ScanGradients {
  View<const T, 3> y, last_state;  // given
  View<T, 3> u, delta, z, initial_state;
  // Sums in pieces, zeroed beforehand, which the caller adds up.
  View<T, 5> varying;      // (batch, parts, states, B or C, time)
  View<T, 5> per_state;    // (batch, segments, A or constant B or C, dim, states)
  View<T, 4> per_channel;  // (batch, segments, D or delta_bias, dim)
};

template <class T>
void selective_scan(const Scan<T>& scan, View<T, 3> y, View<T, 3> last_state, Executor executor);

template <class T>
void selective_scan_backward(const Scan<T>& scan, const ScanGradients<T>& grads, Executor executor);

}  // namespace pipeops

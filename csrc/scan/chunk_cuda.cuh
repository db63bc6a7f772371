// A thread block's piece of a scan: one chunk of time, for up to 32 channels that share B and C.
//
// Four threads share a channel, with four states each in registers, and more states take more
// passes. Sixteen steps at a time are staged in shared memory, so that either memory order is read
// in whole sectors and softplus is done once. Steps past a row's length have dt = 0, and change
// nothing.
#pragma once

#include <cmath>

#include "common/gpu.cuh"
#include "scan/scan.h"

namespace pipeops {

// ops/scan/division.py has kChannels too.
constexpr int kChannels = 32, kScanThreads = 4 * kChannels, kPassStates = 16, kTileSteps = 16;

template <class T>
using Tile =
    T[kTileSteps][kChannels + 2];  // padded, so that filling it along time has no bank conflicts

template <class T>
using Four = Pack<T, 4>;

template <class T>
struct Staged {
  Four<T> B[kTileSteps][4], C[kTileSteps][4];
  Tile<T> dt, drive, y;
};

template <class T>
__device__ __forceinline__ T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <class T>
class Chunk {
 public:
  __device__ Chunk(const Scan<T>& scan, int64_t task, Staged<T>& staged)
      : s(scan),
        staged(staged),
        part(task % scan.parts()),
        index(task / scan.parts() % scan.segments),
        row(task / scan.parts() / scan.segments),
        length(scan.length(row)),
        c(threadIdx.x / 4),
        quarter(threadIdx.x % 4) {
    const Range range = scan.channels_of(part);
    first_channel = range.first;
    channels = range.end - range.first;
    const int64_t left = scan.u.shape[2] - index * kChunk;
    tiles = ceil_div(left < kChunk ? left : kChunk, kTileSteps);
  }

  // Calls body() with `first_state`, `rates` and any constant B and C set for each pass.
  template <class Body>
  __device__ __forceinline__ void for_each_pass(Body body) {
    for (first_state = 0; first_state < s.states(); first_state += kPassStates) {
      rates =
          read_states([&](int64_t d, int64_t n) { return *s.A.at(d, n) * T(1.4426950408889634); });
      if (!s.B_varies)
        fixed_B_ = read_states([&](int64_t d, int64_t n) { return *s.B.at(0, d, n); });
      if (!s.C_varies)
        fixed_C_ = read_states([&](int64_t d, int64_t n) { return *s.C.at(0, d, n); });
      body();
    }
  }

  // Calls body(i, channel, state) for those of this thread's states that exist.
  template <class Body>
  __device__ __forceinline__ void for_each_state(Body body) const {
    unroll<4>([&](auto i) PIPEOPS_INLINE_LAMBDA {
      const int64_t n = first_state + 4 * quarter + i;
      if (c < channels && n < s.states()) body(i, first_channel + c, n);
    });
  }

  template <class Read>
  __device__ __forceinline__ Four<T> read_states(Read read) const {
    Four<T> four{};
    for_each_state([&](auto i, int64_t d, int64_t n) { four.values[i] = read(d, n); });
    return four;
  }

  // One element of a tile. It exists if it is in the tensors, and is live if within the length too.
  struct Element {
    int step, column;
    int64_t channel, time;
    bool exists, live;
  };

  // Shares a tile's elements among the threads, in the memory order of u.
  template <class Body>
  __device__ __forceinline__ void for_each_element(int tile, Body body) const {
    const bool along_time = s.u.stride[2] == 1;
    for (int i = threadIdx.x; i < kTileSteps * kChannels; i += kScanThreads) {
      const int step = along_time ? i % kTileSteps : i / kChannels,
                column = along_time ? i / kTileSteps : i % kChannels;
      const int64_t time = start_of(tile) + step;
      body(Element{step, column, first_channel + column, time,
                   column < channels && time < s.u.shape[2], column < channels && time < length});
    }
  }

  __device__ __forceinline__ T read(const View<const T, 3>& tensor, const Element& e) const {
    return e.live ? *tensor.at(row, e.channel, e.time) : T{0};
  }

  // Each pass adds its states' share.
  __device__ __forceinline__ void add(const View<T, 3>& tensor, const Element& e, T value) const {
    if (!e.exists) return;
    T& to = *tensor.at(row, e.channel, e.time);
    to = (first_state ? to : T{0}) + (e.live ? value : T{0});
  }

  __device__ __forceinline__ T biased_delta(const Element& e) const {
    return read(s.delta, e) + (e.live && s.delta_bias.data ? *s.delta_bias.at(e.channel) : T{0});
  }

  __device__ __forceinline__ T skip(const Element& e) const {
    return e.live && s.D.data && first_state == 0 ? *s.D.at(e.channel) : T{0};
  }

  __device__ __forceinline__ T gate(const Element& e) const {
    if (!s.z.data) return 1;
    const T z = read(s.z, e);
    return z * sigmoid(z);
  }

  // Stages dt, with B or C as asked, and calls more(element, dt). It has a barrier at each end.
  template <class More>
  __device__ __forceinline__ void stage(int tile, bool with_B, bool with_C, More more) const {
    __syncthreads();
    if (with_B && s.B_varies) stage_coefficients(s.B, tile, staged.B);
    if (with_C && s.C_varies) stage_coefficients(s.C, tile, staged.C);
    for_each_element(tile, [&](const Element& e) {
      T dt = biased_delta(e);
      if (s.softplus && e.live) dt = (dt < 0 ? T{0} : dt) + std::log1p(std::exp(-std::fabs(dt)));
      staged.dt[e.step][e.column] = dt;
      more(e, dt);
    });
    __syncthreads();
  }

  __device__ __forceinline__ void stage_inputs(int tile, bool with_C) const {
    stage(tile, true, with_C,
          [&](const Element& e, T dt) { staged.drive[e.step][e.column] = dt * read(s.u, e); });
  }

  __device__ __forceinline__ Four<T> B(int t) const {
    return s.B_varies ? staged.B[t][quarter] : fixed_B_;
  }
  __device__ __forceinline__ Four<T> C(int t) const {
    return s.C_varies ? staged.C[t][quarter] : fixed_C_;
  }

  // The hardware's exp2 is enough: its error compounds only within a chunk.
  __device__ __forceinline__ T decay(int t, int i) const {
    return std::exp2(staged.dt[t][c] * rates.values[i]);
  }

  __device__ __forceinline__ void step(int t, Four<T>& h) const {
    const Four<T> b = B(t);
    unroll<4>([&](auto i) {
      h.values[i] = decay(t, i) * h.values[i] + staged.drive[t][c] * b.values[i];
    });
  }

  // Leaves the sum of a . b over the pass's states in a tile.
  __device__ __forceinline__ void contract(const Four<T>& a, const Four<T>& b, T* tile_row) const {
    T total = 0;
    unroll<4>([&](auto i) { total += a.values[i] * b.values[i]; });
    total = sum_over_lanes(total, 4);
    if (quarter == 0) tile_row[c] = total;
  }

  __device__ int64_t start_of(int tile) const { return index * kChunk + tile * kTileSteps; }

  const Scan<T>& s;
  Staged<T>& staged;
  const int64_t part, index, row, length;
  const int c, quarter;
  int64_t first_channel, first_state;
  int channels, tiles;
  Four<T> rates;

 private:
  __device__ __forceinline__ void stage_coefficients(const View<const T, 4>& from, int tile,
                                                     Four<T> (*to)[4]) const {
    const int64_t group = from.shape[1] > 1 ? first_channel / (s.dim() / from.shape[1]) : 0;
    const bool along_time = from.stride[3] == 1;
    for (int i = threadIdx.x; i < kTileSteps * kPassStates; i += kScanThreads) {
      const int step = along_time ? i % kTileSteps : i / kPassStates,
                n = along_time ? i / kTileSteps : i % kPassStates;
      const bool live = start_of(tile) + step < length && first_state + n < s.states();
      to[step][n / 4].values[n % 4] =
          live ? *from.at(row, group, first_state + n, start_of(tile) + step) : T{0};
    }
  }

  Four<T> fixed_B_{}, fixed_C_{};
};

}  // namespace pipeops

// A warp's piece of a scan: one chunk of time, for up to 32 channels that share B and C.
//
// A lane has one channel and sixteen of its states in registers; more states take more passes.
// Sixteen steps at a time come through shared memory, so that either memory order is read in whole
// sectors. Steps past a row's length have dt = 0, and change nothing.
#pragma once

#include <numbers>

#include "common/quick.h"
#include "scan/scan.h"
#include "scan/tile_cuda.cuh"

namespace pipeops {

template <class T>
constexpr T kLog2e = std::numbers::log2e_v<T>;

template <class T>
using Four = Pack<T, 4>;

template <class T>
__device__ __forceinline__ T sigmoid(T x) {
  return quick_quotient(T{1}, 1 + quick_exp2(-kLog2e<T> * x));
}

template <class T>
constexpr int64_t tasks_of(const Scan<T>& s) {
  return s.batch() * s.segments * s.parts();
}

// B and C have a row for each step or, if they are constant, for each channel.
template <class T>
struct Tiles {
  constexpr Tiles(const Scan<T>& s, T* memory)
      : stock(memory),
        u(stock.take()),
        delta(stock.take()),
        B(stock.take(s.B_varies ? kSide : kWarp)),
        C(stock.take(s.C_varies ? kSide : kWarp)),
        z(stock.take(s.z.data ? kWarp : 0)) {}

  TileStock<T> stock;
  Tile<T> u, delta, B, C, z;
};

template <class T>
class Chunk {
 public:
  __device__ Chunk(const Scan<T>& scan, const Tiles<T>& tiles, int64_t task)
      : s(scan),
        index(task % scan.segments),
        part(task / scan.segments % scan.parts()),
        row(task / scan.segments / scan.parts()),
        tiles_(tiles) {
    const Range range = scan.channels_of(part);
    first_channel = range.first;
    channels = range.end - range.first;
    steps = within(scan.u.shape[2] - index * kChunk, kChunk);
    live_steps = within(scan.length(row) - index * kChunk, kChunk);
    bias_ = of_channel(scan.delta_bias);
    B_group_ = group_in(scan.B);
    C_group_ = group_in(scan.C);
  }

  // Calls body() with `first_state`, `states`, `rates` and any constant B and C set for each pass.
  template <class Body>
  __device__ __forceinline__ void for_each_pass(Body body) {
    for (first_state = 0; first_state < s.states(); first_state += kSide) {
      states = within(s.states() - first_state, kSide);
      __syncthreads();
      if (!s.B_varies) tiles_.B.fetch(by_state(s.B.data, s.B.stride[1], s.B.stride[2]));
      if (!s.C_varies) tiles_.C.fetch(by_state(s.C.data, s.C.stride[1], s.C.stride[2]));
      rates = load(by_state(s.A.data, s.A.stride[0], s.A.stride[1]));
      unroll<kSide>([&](auto n) { rates.values[n] *= kLog2e<T>; });
      body();
    }
  }

  // The pass's (channel, state) patch of a tensor.
  template <class U>
  __device__ __forceinline__ Patch<U> by_state(U* data, int64_t channel_stride,
                                               int64_t state_stride) const {
    return {data + first_channel * channel_stride + first_state * state_stride, channel_stride,
            state_stride, channels, states};
  }

  // Of (batch, chunks + 1, states, dim), at this chunk's start or, with `beyond`, at its end.
  __device__ __forceinline__ Patch<T> edge(const View<T, 4>& edges, bool beyond) const {
    return by_state(edges.at(row, index + beyond), edges.stride[3], edges.stride[2]);
  }

  // The (channel, step) patch of a tensor from a step of the chunk. Only outputs go past the length.
  template <class U>
  __device__ __forceinline__ Patch<U> series(const View<U, 3>& tensor, int from) const {
    return {tensor.at(row, first_channel, index * kChunk + from), tensor.stride[1],
            tensor.stride[2], channels,
            within((std::is_const_v<U> ? live_steps : steps) - from, kSide)};
  }

  // The (step, state) patches of a B and a C that vary.
  __device__ __forceinline__ Patch<const T> B_patch(int from) const {
    return coefficients(s.B, B_group_, from);
  }
  __device__ __forceinline__ Patch<const T> C_patch(int from) const {
    return coefficients(s.C, C_group_, from);
  }

  // These two pass through the tile for u.
  template <class U>
  __device__ __forceinline__ Row<T> load(const Patch<U>& patch) const {
    __syncthreads();
    tiles_.u.fetch(patch);
    await_copies();
    return tiles_.u.mine();
  }
  __device__ __forceinline__ void save(const Patch<T>& patch, const Row<T>& values) const {
    tiles_.u.mine() = values;
    tiles_.u.store(patch);
  }

  __device__ __forceinline__ T of_channel(const View<const T, 1>& tensor) const {
    return tensor.data && int(threadIdx.x) < channels ? *tensor.at(first_channel + threadIdx.x)
                                                      : T{0};
  }

  // Fills the tiles for delta, for `source` in place of u, and as asked for B, C and z.
  __device__ __forceinline__ void stage(int from, const View<const T, 3>& source, bool with_B,
                                        bool with_output) const {
    __syncthreads();
    tiles_.u.fetch(series(source, from));
    tiles_.delta.fetch(series(s.delta, from));
    if (with_B && s.B_varies) tiles_.B.template fetch<kSide>(B_patch(from));
    if (with_output && s.C_varies) tiles_.C.template fetch<kSide>(C_patch(from));
    if (with_output && s.z.data) tiles_.z.fetch(series(s.z, from));
    await_copies();
  }

  // This lane's values in a tile, from a step of the chunk.
  template <int Count = 4>
  __device__ __forceinline__ static Pack<T, Count>& run(Tile<T> tile, int from) {
    return reinterpret_cast<Pack<T, Count>&>(tile.at(threadIdx.x, from % kSide));
  }

  template <int Count = 4>
  __device__ __forceinline__ Pack<T, Count> biased_deltas(int from) const {
    Pack<T, Count> delta = run<Count>(tiles_.delta, from);
    unroll<Count>([&](auto t) { delta.values[t] += bias_; });
    return delta;
  }

  template <int Count = 4>
  __device__ __forceinline__ Pack<T, Count> step_sizes(int from) const {
    Pack<T, Count> dt = biased_deltas<Count>(from);
    if (s.softplus) {
      unroll<Count>([&](auto t) {
        const T x = dt.values[t];
        dt.values[t] = (x < 0 ? T{0} : x) + std::log1p(quick_exp2(-kLog2e<T> * std::fabs(x)));
      });
    }
    return only_live(dt, from);
  }

  template <int Count>
  __device__ __forceinline__ Pack<T, Count> only_live(Pack<T, Count> values, int from) const {
    unroll<Count>([&](auto t) { values.values[t] = from + t < live_steps ? values.values[t] : 0; });
    return values;
  }

  template <int Count>
  __device__ __forceinline__ Pack<T, Count> gated(Pack<T, Count> values, int from) const {
    if (s.z.data) {
      const Pack<T, Count> z = run<Count>(tiles_.z, from);
      unroll<Count>([&](auto t) { values.values[t] *= z.values[t] * sigmoid(z.values[t]); });
    }
    return values;
  }

  __device__ __forceinline__ Row<T> B(int step) const {
    return tiles_.B.row(s.B_varies ? step % kSide : threadIdx.x);
  }
  __device__ __forceinline__ Row<T> C(int step) const {
    return tiles_.C.row(s.C_varies ? step % kSide : threadIdx.x);
  }

  // The hardware's exp2 is enough: its error compounds only within a chunk.
  __device__ __forceinline__ T decay(T dt, int n) const { return quick_exp2(dt * rates.values[n]); }

  // Takes h over four staged steps, with after(t) following each. Returns the dt that they cover.
  template <class After>
  __device__ __forceinline__ T advance(Row<T>& h, int from, After after) const {
    const Four<T> dt = step_sizes(from), u = run(tiles_.u, from);
    unroll<4>([&](auto t) {
      const Row<T> b = B(from + t);
      const T drive = dt.values[t] * u.values[t];
      unroll<kSide>([&](auto n) {
        h.values[n] = decay(dt.values[t], n) * h.values[n] + drive * b.values[n];
      });
      after(t);
    });
    return dt.sum();
  }

  // Stages a tile and takes h over it.
  __device__ __forceinline__ T cross(Row<T>& h, int from) const {
    stage(from, s.u, true, false);
    T covered = 0;
    for_each_four(from, [&](int step) { covered += advance(h, step, [](auto) {}); });
    return covered;
  }

  // Calls body(step) at every fourth live step of a tile.
  template <class Body>
  __device__ __forceinline__ void for_each_four(int from, Body body) const {
    const int end = from + kSide < live_steps ? from + kSide : live_steps;
#pragma unroll 1
    for (int step = from / 4; 4 * step < end; ++step) body(4 * step);
  }

  const Scan<T>& s;
  const int64_t index, part, row;
  int64_t first_channel, first_state;
  int channels, states, steps, live_steps;
  Row<T> rates;  // A, for powers of two

 private:
  __device__ static int within(int64_t count, int most) {
    return count < 0 ? 0 : count < most ? count : most;
  }

  __device__ int64_t group_in(const View<const T, 4>& tensor) const {
    return tensor.shape[1] > 1 ? first_channel / (s.dim() / tensor.shape[1]) : 0;
  }

  __device__ __forceinline__ Patch<const T> coefficients(const View<const T, 4>& tensor,
                                                         int64_t group, int from) const {
    return {tensor.at(row, group, first_state, index * kChunk + from), tensor.stride[3],
            tensor.stride[2], within(live_steps - from, kSide), states};
  }

  const Tiles<T>& tiles_;
  T bias_;
  int64_t B_group_, C_group_;
};

// Enough warps to keep the exponential unit busy, which limits each to 96 registers.
template <class T>
constexpr int kResidentWarps = sizeof(T) == 4 ? 20 : 8;

}  // namespace pipeops

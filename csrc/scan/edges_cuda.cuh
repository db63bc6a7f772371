// The states, or their adjoints, between the chunks of a scan. Each chunk is measured from zero,
// and the results are carried across.
#pragma once

#include "scan/chunk_cuda.cuh"

namespace pipeops {
namespace {

// Stages a tile and takes the adjoint back over it. Returns the dt that it covers.
template <class T>
__device__ __forceinline__ T cross_back(const Chunk<T>& me, const Tiles<T>& tiles,
                                        const View<const T, 3>& grad_y, Row<T>& g, int from) {
  me.stage(from, grad_y, false, true);
  T covered = 0;
#pragma unroll 1
  for (int four = from / 4 + kSide / 4; four-- > from / 4;) {
    const int step = 4 * four;
    const Four<T> dt = me.step_sizes(step), given = me.gated(me.run(tiles.u, step), step);
    unroll<4>([&](auto back) {
      constexpr int t = 3 - decltype(back)::value;
      const Row<T> c = me.C(step + t);
      unroll<kSide>([&](auto n) {
        g.values[n] = me.decay(dt.values[t], n) * (g.values[n] + c.values[n] * given.values[t]);
      });
    });
    covered += dt.sum();
  }
  return covered;
}

// Fills in what each chunk gives from zero, at its far edge, and the dt that it covers in
// (batch, chunks, dim).
template <class T, bool Backward>
__global__ void __launch_bounds__(kWarp, kResidentWarps<T>)
    measure(const __grid_constant__ Scan<T> s, const __grid_constant__ View<const T, 3> grad_y,
            const __grid_constant__ View<T, 4> edges, T* elapsed) {
  const Tiles<T> tiles(s, shared_memory<T>());
  for_each_task(tasks_of(s), [&](int64_t task) {
    Chunk<T> me(s, tiles, task);
    me.for_each_pass([&] {
      Row<T> h{};
      T covered = 0;
      const int count = (me.live_steps + kSide - 1) / kSide;
      for (int i = 0; i < count; ++i) {
        covered += Backward ? cross_back(me, tiles, grad_y, h, (count - 1 - i) * kSide)
                            : me.cross(h, i * kSide);
      }
      me.save(me.edge(edges, !Backward), h);
      if (int(threadIdx.x) < me.channels)
        elapsed[(me.row * s.segments + me.index) * s.dim() + me.first_channel + threadIdx.x] =
            covered;
    });
  });
}

// h -> e^exponent h + offset
template <class T>
struct Stretch {
  T exponent, offset;

  // A slow decay is not rounded to the nearest factor, whose error would compound.
  __device__ __forceinline__ T operator()(T h) const {
    return (exponent > T(-0.5) ? h + std::expm1(exponent) * h : std::exp(exponent) * h) + offset;
  }
  __device__ __forceinline__ Stretch then(Stretch next) const {
    return {exponent + next.exponent, next(offset)};
  }
};

constexpr int kCarryThreads = 512, kCarriedEach = 8;

// Turns `edges` into the true values, from `start` to `finish`. A column is one state of one
// channel. Its `slices` threads take a few chunks each, and join them in a tree.
template <class T>
__global__ void __launch_bounds__(kCarryThreads)
    carry(const __grid_constant__ Scan<T> s, bool backward, int slices, View<const T, 3> start,
          View<T, 4> edges, const T* elapsed, View<T, 3> finish) {
  const int width = kCarryThreads / slices, slice = threadIdx.x / width;
  const int64_t columns = s.batch() * s.states() * s.dim(), chunks = s.segments;
  Stretch<T>* const joined = shared_memory<Stretch<T>>() + threadIdx.x;
  for_each_task(ceil_div(columns, width), [&](int64_t task) {
    const int64_t column = task * width + threadIdx.x % width;
    const bool live = column < columns;
    const int64_t d = column % s.dim(), n = column / s.dim() % s.states(),
                  row = live ? column / s.dim() / s.states() : 0;
    const int64_t edge_step = backward ? -edges.stride[1] : edges.stride[1],
                  time_step = backward ? -s.dim() : s.dim();
    T* const edge = edges.at(row, backward ? chunks : 0, n, d);
    const T* const times = elapsed + (row * chunks + (backward ? chunks - 1 : 0)) * s.dim() + d;
    const T rate = *s.A.at(d, n);
    T carried = start.data ? *start.at(row, d, n) : T{0};
    if (live && slice == 0) *edge = carried;
    for (int64_t done = 0; done < chunks; done += slices * kCarriedEach) {
      const int64_t first = done + slice * kCarriedEach, count = live ? chunks - first : 0;
      Stretch<T> each[kCarriedEach] = {}, total{};
      unroll<kCarriedEach>([&](auto i) {
        if (i < count) each[i] = {times[(first + i) * time_step], edge[(first + i + 1) * edge_step]};
      });
      unroll<kCarriedEach>([&](auto i) {
        if (i < count) each[i].exponent *= rate;
        total = total.then(each[i]);
      });
      for (int distance = 1;; distance *= 2) {
        __syncthreads();
        *joined = total;
        __syncthreads();
        if (distance == slices) break;
        if (slice >= distance) total = joined[-distance * width].then(total);
      }
      T h = slice ? joined[-width](carried) : carried;
      unroll<kCarriedEach>([&](auto i) {
        if (i < count) edge[(first + i + 1) * edge_step] = h = each[i](h);
      });
      carried = joined[(slices - 1 - slice) * width](carried);
    }
    if (live && slice == 0) *finish.at(row, d, n) = carried;
  });
}

// Returns (batch, chunks + 1, states, dim): `edges` or, if that has no data, scratch memory.
template <bool Backward, class T>
View<T, 4> find_edges(const Gpu& gpu, const Scan<T>& s, View<const T, 3> grad_y,
                      View<const T, 3> start, View<T, 4> edges, View<T, 3> finish) {
  const int64_t plane = s.states() * s.dim(), count = s.segments + 1;
  const int64_t times = s.batch() * s.segments * s.dim();
  T* const elapsed = gpu.allocate<T>(times + (edges.data ? 0 : s.batch() * count * plane));
  if (!edges.data) edges = {elapsed + times, {}, {count * plane, plane, s.dim(), 1}};
  gpu.launch(measure<T, Backward>, tasks_of(s), kWarp, Tiles<T>(s, nullptr).stock.bytes(), s,
             grad_y, edges, elapsed);
  int slices = 1;
  while (slices < 64 && 2 * slices * kCarriedEach <= s.segments) slices *= 2;
  gpu.launch(carry<T>, ceil_div(s.batch() * plane, kCarryThreads / slices), kCarryThreads,
             kCarryThreads * sizeof(Stretch<T>), s, Backward, slices, start, edges, elapsed,
             finish);
  return edges;
}

}  // namespace
}  // namespace pipeops

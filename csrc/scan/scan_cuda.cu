// Time is split into chunks, so that even one record with few channels fills the card. Each chunk
// is measured from a zero state, the states are carried across the chunks, and each is then scanned
// for real. Backward does the same with the adjoint, and recomputes the states from the
// checkpoints.
#include <bit>

#include "scan/chunk_cuda.cuh"

namespace pipeops {
namespace {

template <class T>
constexpr int64_t tasks_of(const Scan<T>& s) {
  return s.batch() * s.segments * s.parts();
}

// `edges` is (batch, chunks + 1, states, dim), for the values between chunks. This fills in what
// each chunk gives from zero, at its far edge, and the dt that it covers in (batch, chunks, dim).
template <class T, bool Backward>
__global__ void __launch_bounds__(kScanThreads)
    measure(const __grid_constant__ Scan<T> s, View<const T, 3> grad_y, View<T, 4> edges,
            T* elapsed) {
  for_each_task(tasks_of(s), [&](int64_t task) {
    Chunk<T> me(s, task, *shared_memory<Staged<T>>());
    me.for_each_pass([&] {
      Four<T> h{};
      T covered = 0;
      for (int turn = 0; turn < me.tiles; ++turn) {
        if constexpr (Backward) {
          me.stage(me.tiles - 1 - turn, false, true, [&](const auto& e, T) {
            me.staged.y[e.step][e.column] = me.read(grad_y, e) * me.gate(e);
          });
        } else {
          me.stage_inputs(turn, false);
        }
        unroll<kTileSteps>([&](auto step) {
          const int t = Backward ? kTileSteps - 1 - step : step;
          covered += me.staged.dt[t][me.c];
          if (!Backward) return me.step(t, h);
          const Four<T> c = me.C(t);
          unroll<4>([&](auto i) {
            h.values[i] = me.decay(t, i) * (h.values[i] + c.values[i] * me.staged.y[t][me.c]);
          });
        });
      }
      me.for_each_state([&](auto i, int64_t d, int64_t n) {
        *edges.at(me.row, me.index + !Backward, n, d) = h.values[i];
        if (n == 0) elapsed[(me.row * s.segments + me.index) * s.dim() + d] = covered;
      });
    });
  });
}

constexpr int kCarryThreads = 512;

// e^exponent h, without rounding a slow decay.
template <class T>
__device__ __forceinline__ T decayed(T exponent, T h) {
  return exponent > T(-0.5) ? h + std::expm1(exponent) * h : std::exp(exponent) * h;
}

// Turns `edges` into the true values, from `start` to `finish`. A long record's chunks are shared
// by `slices` threads, which measure and join their slices just as the chunks are.
template <class T>
__global__ void __launch_bounds__(kCarryThreads)
    carry(const __grid_constant__ Scan<T> s, bool backward, int slices, View<const T, 3> start,
          View<T, 4> edges, const T* elapsed, View<T, 3> finish) {
  const int width = kCarryThreads / slices, slice = threadIdx.x / width;
  const int64_t columns = s.batch() * s.states() * s.dim(), chunks = s.segments;
  const int64_t first = chunks * slice / slices, end = chunks * (slice + 1) / slices;
  T *const exponents = shared_memory<T>(), *const offsets = exponents + kCarryThreads;
  for_each_task(ceil_div(columns, width), [&](int64_t task) {
    const int64_t column = task * width + threadIdx.x % width;
    const bool live = column < columns;
    const int64_t d = column % s.dim(), n = column / s.dim() % s.states(),
                  row = column / s.dim() / s.states();
    const T rate = *s.A.at(d, n);
    const auto edge = [&](int64_t crossed) -> T& {
      return *edges.at(row, backward ? chunks - crossed : crossed, n, d);
    };
    const auto exponent = [&](int64_t i) {
      return rate * elapsed[(row * chunks + (backward ? chunks - 1 - i : i)) * s.dim() + d];
    };
    T total = 0, h = 0;
    for (int64_t i = first; live && slice < slices - 1 && i < end; ++i) {
      total += exponent(i);
      h = decayed(exponent(i), h) + edge(i + 1);
    }
    exponents[threadIdx.x] = total;
    offsets[threadIdx.x] = h;
    __syncthreads();
    if (live) {
      h = start.data ? *start.at(row, d, n) : T{0};
      if (slice == 0) edge(0) = h;
      for (int before = threadIdx.x % width; before < slice * width; before += width)
        h = decayed(exponents[before], h) + offsets[before];
      for (int64_t i = first; i < end; ++i) edge(i + 1) = h = decayed(exponent(i), h) + edge(i + 1);
      if (slice == slices - 1) *finish.at(row, d, n) = h;
    }
    __syncthreads();
  });
}

template <class T>
__global__ void __launch_bounds__(kScanThreads)
    forward(const __grid_constant__ Scan<T> s, View<T, 4> states, View<T, 3> y) {
  for_each_task(tasks_of(s), [&](int64_t task) {
    Chunk<T> me(s, task, *shared_memory<Staged<T>>());
    me.for_each_pass([&] {
      Four<T> h =
          me.read_states([&](int64_t d, int64_t n) { return *states.at(me.row, me.index, n, d); });
      for (int tile = 0; tile < me.tiles; ++tile) {
        me.stage_inputs(tile, true);
        unroll<kTileSteps>([&](auto t) {
          me.step(t, h);
          me.contract(h, me.C(t), me.staged.y[t]);
        });
        __syncthreads();
        me.for_each_element(tile, [&](const auto& e) {
          const T skipped = s.D.data ? me.skip(e) * me.read(s.u, e) : T{0};
          me.add(y, e, (me.staged.y[e.step][e.column] + skipped) * me.gate(e));
        });
      }
    });
  });
}

template <class T>
struct BackwardStaged : Staged<T> {
  Four<T> tile_starts[kChunk / kTileSteps][kScanThreads];
  Four<T> constant_sums[2][kScanThreads];  // for a constant B and C; each thread has its own
  Tile<T> grad_y, grad_drive, grad_dt;
  T varying[kScanThreads / kWarp][kTileSteps][2 * kPassStates + 1];  // [warp][step][2 state + is C]
};

// Sums eight values over a warp's eight channels with seven shuffles. Channel i gets the i-th sum.
template <class T>
__device__ __forceinline__ T sum_over_channels(T* values) {
  unroll<3>([&](auto level) {
    constexpr int half = 4 >> decltype(level)::value;
    const bool upper = threadIdx.x & 4 * half;
    unroll<half>([&](auto i) {
      const T kept = upper ? values[i + half] : values[i],
              given = upper ? values[i] : values[i + half];
      values[i] = kept + __shfl_xor_sync(kWholeWarp, given, 4 * half);
    });
  });
  return values[0];
}

// Runs the adjoint back over a staged tile. grad_A gathers its share.
template <class T>
__device__ __forceinline__ void reverse_tile(const Chunk<T>& me, BackwardStaged<T>& on_chip,
                                             int tile, Four<T>& g, Four<T>& grad_A) {
  Four<T> history[kTileSteps + 1] = {on_chip.tile_starts[tile][threadIdx.x]};
  unroll<kTileSteps>([&](auto t) {
    history[t + 1] = history[t];
    me.step(t, history[t + 1]);
    if (me.s.z.data) me.contract(history[t + 1], me.C(t), on_chip.y[t]);
  });
  unroll<kTileSteps>([&](auto step) {
    constexpr int t = kTileSteps - 1 - decltype(step)::value;
    const Four<T> c = me.C(t);
    const T grad_y = on_chip.grad_y[t][me.c];
    T products[8];
    unroll<4>([&](auto i) {
      g.values[i] += c.values[i] * grad_y;
      products[2 * i] = g.values[i] * on_chip.drive[t][me.c];
      products[2 * i + 1] = history[t + 1].values[i] * grad_y;
    });
    if (!me.s.B_varies || !me.s.C_varies) {
      unroll<8>(
          [&](auto i) { on_chip.constant_sums[i % 2][threadIdx.x].values[i / 2] += products[i]; });
    }
    me.contract(g, me.B(t), on_chip.grad_drive[t]);
    Four<T> grad_exponent;
    unroll<4>([&](auto i) {
      g.values[i] *= me.decay(t, i);
      grad_exponent.values[i] = g.values[i] * history[t].values[i];
      grad_A.values[i] += grad_exponent.values[i] * on_chip.dt[t][me.c];
    });
    me.contract(grad_exponent, me.rates, on_chip.grad_dt[t]);
    on_chip.varying[threadIdx.x / kWarp][t][8 * me.quarter + me.c % 8] =
        sum_over_channels(products);
  });
}

// Writes a tile's gradients, and leaves the terms of D's and the bias's in two of the tiles.
template <class T>
__device__ __forceinline__ void write_tile(const Chunk<T>& me, BackwardStaged<T>& on_chip, int tile,
                                           const ScanGradients<T>& grads) {
  const Scan<T>& s = me.s;
  me.for_each_element(tile, [&](const auto& e) {
    T &grad_drive = on_chip.grad_drive[e.step][e.column],
      &grad_dt = on_chip.grad_dt[e.step][e.column];
    const T u = me.read(s.u, e), grad_y = on_chip.grad_y[e.step][e.column];
    grad_dt = e.live ? grad_dt * T(0.6931471805599453) + grad_drive * u : T{0};
    if (s.softplus) grad_dt *= sigmoid(me.biased_delta(e));
    me.add(grads.delta, e, grad_dt);
    me.add(grads.u, e, grad_drive * on_chip.dt[e.step][e.column] + me.skip(e) * grad_y);
    if (s.z.data) {
      const T z = me.read(s.z, e), open = sigmoid(z),
              y = on_chip.y[e.step][e.column] + me.skip(e) * u;
      me.add(grads.z, e, me.read(grads.y, e) * y * open * (1 + z * (1 - open)));
    }
    grad_drive = me.first_state ? T{0} : grad_y * u;
  });
#pragma unroll 1
  for (int i = threadIdx.x; i < 2 * kPassStates * kTileSteps; i += kScanThreads) {
    const int t = i % kTileSteps, slot = i / kTileSteps;
    const int64_t n = me.first_state + slot / 2, time = me.start_of(tile) + t;
    if (n >= s.states() || time >= grads.varying.shape[4] || time >= me.length) continue;
    T total = 0;
    for (int warp = 0; warp < kScanThreads / kWarp; ++warp) total += on_chip.varying[warp][t][slot];
    *grads.varying.at(me.row, me.part, n, slot % 2, time) = total;
  }
}

template <class T>
__global__ void __launch_bounds__(kScanThreads, 3)
    backward(const __grid_constant__ Scan<T> s, const __grid_constant__ ScanGradients<T> grads,
             View<T, 4> adjoints) {
  BackwardStaged<T>& on_chip = *shared_memory<BackwardStaged<T>>();
  for_each_task(tasks_of(s), [&](int64_t task) {
    Chunk<T> me(s, task, on_chip);
    T per_channel = 0;  // for D in a channel's first thread, and for the bias in its second
    me.for_each_pass([&] {
      Four<T> h = me.read_states(
          [&](int64_t d, int64_t n) { return *s.checkpoints.at(me.row, me.index, n, d); });
      for (int tile = 0; tile < me.tiles; ++tile) {
        on_chip.tile_starts[tile][threadIdx.x] = h;
        if (tile == me.tiles - 1) break;
        me.stage_inputs(tile, false);
        unroll<kTileSteps>([&](auto t) { me.step(t, h); });
      }
      Four<T> g = me.read_states(
          [&](int64_t d, int64_t n) { return *adjoints.at(me.row, me.index + 1, n, d); });
      Four<T> grad_A{};
      on_chip.constant_sums[0][threadIdx.x] = on_chip.constant_sums[1][threadIdx.x] = grad_A;
      for (int tile = me.tiles; tile--;) {
        me.stage(tile, true, true, [&](const auto& e, T dt) {
          on_chip.drive[e.step][e.column] = dt * me.read(s.u, e);
          on_chip.grad_y[e.step][e.column] = me.read(grads.y, e) * me.gate(e);
        });
        reverse_tile(me, on_chip, tile, g, grad_A);
        __syncthreads();
        write_tile(me, on_chip, tile, grads);
        __syncthreads();
        for (int t = 0; t < kTileSteps; ++t)
          per_channel += (me.quarter ? on_chip.grad_dt : on_chip.grad_drive)[t][me.c];
      }
      me.for_each_state([&](auto i, int64_t d, int64_t n) {
        unroll<3>([&](auto which) {
          *grads.per_state.at(me.row, me.index, int{which}, d, n) =
              (which ? on_chip.constant_sums[(which + 1) % 2][threadIdx.x] : grad_A).values[i];
        });
      });
    });
    if (me.c < me.channels && me.quarter < 2)
      *grads.per_channel.at(me.row, me.index, me.quarter, me.first_channel + me.c) = per_channel;
  });
}

// The states or adjoints between the chunks, in `edges` or, if it has no data, in scratch memory.
template <bool Backward, class T>
View<T, 4> find_edges(const Gpu& gpu, const Scan<T>& s, View<const T, 3> grad_y,
                      View<const T, 3> start, View<T, 4> edges, View<T, 3> finish) {
  const int64_t plane = s.states() * s.dim(), count = s.segments + 1;
  if (!edges.data)
    edges = {gpu.allocate<T>(s.batch() * count * plane), {}, {count * plane, plane, s.dim(), 1}};
  T* const elapsed = gpu.allocate<T>(s.batch() * s.segments * s.dim());
  gpu.launch(measure<T, Backward>, tasks_of(s), kScanThreads, sizeof(Staged<T>), s, grad_y, edges,
             elapsed);
  const int slices = std::min<uint64_t>(std::bit_ceil(uint64_t(s.segments / 16)), 64);
  gpu.launch(carry<T>, ceil_div(s.batch() * plane, kCarryThreads / slices), kCarryThreads,
             2 * kCarryThreads * sizeof(T), s, Backward, slices, start, edges, elapsed, finish);
  return edges;
}

}  // namespace

template <class T>
void selective_scan(const Scan<T>& s, View<T, 3> y, View<T, 3> last_state, Executor stream) {
  const Gpu gpu(stream);
  const View<T, 4> states =
      find_edges<false>(gpu, s, {}, s.initial_state, s.checkpoints, last_state);
  gpu.launch(forward<T>, tasks_of(s), kScanThreads, sizeof(Staged<T>), s, states, y);
}

template <class T>
void selective_scan_backward(const Scan<T>& s, const ScanGradients<T>& grads, Executor stream) {
  const Gpu gpu(stream);
  const View<T, 4> adjoints =
      find_edges<true>(gpu, s, grads.y, grads.last_state, {}, grads.initial_state);
  gpu.launch(backward<T>, tasks_of(s), kScanThreads, sizeof(BackwardStaged<T>), s, grads, adjoints);
}

template void selective_scan(const Scan<float>&, View<float, 3>, View<float, 3>, Executor);
template void selective_scan(const Scan<double>&, View<double, 3>, View<double, 3>, Executor);
template void selective_scan_backward(const Scan<float>&, const ScanGradients<float>&, Executor);
template void selective_scan_backward(const Scan<double>&, const ScanGradients<double>&, Executor);

}  // namespace pipeops

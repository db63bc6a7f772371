// A block holds a signal for all its sweeps: the residual in registers and, where they fit, the
// modes in shared memory. A longer signal is cut into tiles, with two launches for each sweep that
// do nothing once it has stopped. Neither path waits for the host.
#include <cmath>

#include "common/gpu.cuh"
#include "vmd/vmd.h"

namespace pipeops {
namespace {

constexpr int kMostThreads = 512, kBinsEach = 12, kLongestTile = kMostThreads * kBinsEach;
// Modes between barriers, which bounds the shared memory for the warps' sums.
constexpr int kRound = 16;

template <class T>
struct WarpSums {
  T power, moment, change;
};

// A run of bins, with thread i holding bins i, i + blockDim, ...
template <class T>
class Bins {
 public:
  // `origin` is the first bin's number, and `modes` its place in rows of `stride`.
  __device__ Bins(int64_t origin, int size, T* modes, int64_t stride)
      : origin_(origin), size_(size), modes_(modes), stride_(stride) {}

  template <class Body>
  __device__ __forceinline__ void for_each(Body body) const {
    unroll<kBinsEach>([&](auto i) PIPEOPS_INLINE_LAMBDA {
      const int bin = i * blockDim.x + threadIdx.x;
      if (bin < size_) body(i, bin);
    });
  }

  // One thread calls take(k, sums) for each mode. Ends with a barrier.
  template <class Take>
  __device__ __forceinline__ void sweep(const Sweeps<T>& s, bool first_sweep, const double* centres,
                                        WarpSums<T>* scratch, Take take) {
    const double slope = std::sqrt(s.alpha) * s.bin_width();
    const int warps = blockDim.x / kWarp;
    for (int64_t round = 0; round < s.count(); round += kRound) {
      const int count = s.count() - round < kRound ? s.count() - round : kRound;
      for (int k = 0; k < count; ++k) {
        const double centre = centres[round + k] * (2 * s.length()) - origin_,
                     nearest = nearest_bin(centre, size_);
        const T scale = slope, shift = -slope * (centre - nearest),
                first_bin = threadIdx.x - nearest;
        T* const row = modes_ + (round + k) * stride_;
        WarpSums<T> mine{};
        for_each([&](auto i, int bin) {
          const T relative = first_bin + T(i * blockDim.x);
          T mode = first_sweep ? T{0} : row[bin];
          const T difference = relax(residual[i], mode, relative * scale + shift);
          row[bin] = mode;
          mine = {mine.power + mode * mode, mine.moment + mode * mode * relative,
                  mine.change + difference * difference};
        });
        mine = {sum_over_lanes(mine.power, kWarp), sum_over_lanes(mine.moment, kWarp),
                sum_over_lanes(mine.change, kWarp)};
        if (threadIdx.x % kWarp == 0) scratch[k * warps + threadIdx.x / kWarp] = mine;
      }
      __syncthreads();
      if (const int k = threadIdx.x; k < count) {
        ModeSums total{};
        for (const WarpSums<T>* each = scratch + k * warps; each < scratch + (k + 1) * warps;
             ++each) {
          total += {each->power, each->moment, each->change};
        }
        total.moment +=
            (origin_ + nearest_bin(centres[round + k] * (2 * s.length()) - origin_, size_)) *
            total.power;
        take(round + k, total);
      }
      __syncthreads();
    }
    if (s.tau != 0) for_each([&](auto i, int) { ascend(residual[i], half_dual[i], T(s.tau / 2)); });
  }

  T residual[kBinsEach], half_dual[kBinsEach];

 private:
  int64_t origin_;
  int size_;
  T* modes_;
  int64_t stride_;
};

// What a block has found of its signal in one sweep. Threads only ever raise a flag.
struct Flags {
  int unsettled, failed;

  template <class T>
  __device__ void note(const Sweeps<T>& s, const ModeSums& sums) {
    if (!s.is_settled(sums)) atomicOr(&unsettled, 1);
    if (sums.change != sums.change) atomicOr(&failed, 1);
  }
};

template <class T>
constexpr int64_t fixed_shared_bytes(int64_t modes) {
  return 2 * sizeof(Flags) + modes * sizeof(double) +
         kRound * kMostThreads / kWarp * sizeof(WarpSums<T>);
}

template <class T, bool OnChip>
__global__ void __launch_bounds__(kMostThreads) resident(const __grid_constant__ Sweeps<T> s) {
  Flags* const flags = shared_memory<Flags>();  // two, which take turns
  double* const centres = reinterpret_cast<double*>(flags + 2);
  WarpSums<T>* const scratch = reinterpret_cast<WarpSums<T>*>(centres + s.count());
  T* const held = reinterpret_cast<T*>(shared_memory<char>() + fixed_shared_bytes<T>(s.count()));
  for_each_task(s.modes.shape[0], [&](int64_t signal) {
    Bins<T> bins(0, s.length(), OnChip ? held : s.modes.at(signal), s.length());
    bins.for_each([&](auto i, int bin) {
      bins.residual[i] = *s.spectrum.at(signal, bin);
      bins.half_dual[i] = 0;
    });
    for (int k = threadIdx.x; k < s.count(); k += blockDim.x) centres[k] = *s.centres.at(signal, k);
    __syncthreads();
    int64_t sweeps = 0;
    Flags found;
    do {
      Flags& now = flags[sweeps % 2];
      if (threadIdx.x == 0) now = {};
      bins.sweep(s, sweeps == 0, centres, scratch, [&](int64_t k, const ModeSums& sums) {
        centres[k] = s.next_centre(k, centres[k], sums);
        now.note(s, sums);
      });
      found = now;
    } while (++sweeps < s.max_sweeps && found.unsettled && !found.failed);
    for (int k = 0; OnChip && k < s.count(); ++k) {
      bins.for_each(
          [&](auto, int bin) { *s.modes.at(signal, k, bin) = held[k * s.length() + bin]; });
    }
    for (int k = threadIdx.x; k < s.count(); k += blockDim.x) *s.centres.at(signal, k) = centres[k];
    if (threadIdx.x == 0) {
      *s.outcomes.at(signal, 0) = sweeps;
      *s.outcomes.at(signal, 1) = !found.unsettled;
    }
    __syncthreads();
  });
}

// A long signal's state between launches.
template <class T>
struct Tiled {
  int64_t tiles;
  T *residual, *half_dual;  // (signals, bins); no dual if tau is 0
  ModeSums* sums;           // (signals, modes, tiles)
  int* stopped;             // (signals)
};

template <class T>
__global__ void __launch_bounds__(kMostThreads)
    sweep_tiles(const __grid_constant__ Sweeps<T> s, Tiled<T> state, bool first_sweep) {
  for_each_task(s.modes.shape[0] * state.tiles, [&](int64_t task) {
    const int64_t signal = task / state.tiles, tile = task % state.tiles,
                  origin = tile * kLongestTile;
    if (state.stopped[signal]) return;
    const int64_t at = signal * s.length() + origin, left = s.length() - origin;
    Bins<T> bins(origin, left < kLongestTile ? left : kLongestTile, s.modes.at(signal, 0, origin),
                 s.length());
    bins.for_each([&](auto i, int bin) {
      bins.residual[i] = first_sweep ? s.spectrum.data[at + bin] : state.residual[at + bin];
      bins.half_dual[i] = first_sweep || s.tau == 0 ? T{0} : state.half_dual[at + bin];
    });
    bins.sweep(s, first_sweep, s.centres.at(signal), shared_memory<WarpSums<T>>(),
               [&](int64_t k, const ModeSums& sums) {
                 state.sums[(signal * s.count() + k) * state.tiles + tile] = sums;
               });
    bins.for_each([&](auto i, int bin) {
      state.residual[at + bin] = bins.residual[i];
      if (s.tau != 0) state.half_dual[at + bin] = bins.half_dual[i];
    });
  });
}

// A warp adds up each mode's tiles.
template <class T>
__global__ void conclude(const __grid_constant__ Sweeps<T> s, Tiled<T> state, int64_t sweeps) {
  Flags& flags = *shared_memory<Flags>();
  for_each_task(s.modes.shape[0], [&](int64_t signal) {
    if (state.stopped[signal]) return;
    if (threadIdx.x == 0) flags = {};
    __syncthreads();
    for (int k = threadIdx.x / kWarp; k < s.count(); k += blockDim.x / kWarp) {
      ModeSums total{};
      for (int64_t tile = threadIdx.x % kWarp; tile < state.tiles; tile += kWarp)
        total += state.sums[(signal * s.count() + k) * state.tiles + tile];
      total = {sum_over_lanes(total.power, kWarp), sum_over_lanes(total.moment, kWarp),
               sum_over_lanes(total.change, kWarp)};
      if (threadIdx.x % kWarp) continue;
      *s.centres.at(signal, k) = s.next_centre(k, *s.centres.at(signal, k), total);
      flags.note(s, total);
    }
    __syncthreads();
    if (threadIdx.x) return;
    *s.outcomes.at(signal, 0) = sweeps;
    *s.outcomes.at(signal, 1) = !flags.unsettled;
    state.stopped[signal] = !flags.unsettled || flags.failed;
  });
}

}  // namespace

// The history and the absolute limit serve the vmdpy adapter, which runs on the CPU.
template <class T>
void vmd_sweeps(const Sweeps<T>& s, Executor stream) {
  const Gpu gpu(stream);
  const int64_t signals = s.modes.shape[0], fixed = fixed_shared_bytes<T>(s.count());
  if (s.length() <= kLongestTile) {
    const int threads = std::min<int64_t>(round_up(ceil_div(s.length(), 8), kWarp), kMostThreads);
    const int64_t with_modes = fixed + s.count() * s.length() * sizeof(T);
    const bool on_chip = with_modes <= gpu.shared_limit();
    return gpu.launch(on_chip ? resident<T, true> : resident<T, false>, signals, threads,
                      on_chip ? with_modes : fixed, s);
  }
  const int64_t tiles = ceil_div(s.length(), kLongestTile), bins = signals * s.length();
  const Tiled<T> state{tiles, gpu.allocate<T>(bins), gpu.allocate<T>(s.tau != 0 ? bins : 0),
                       gpu.allocate<ModeSums>(signals * s.count() * tiles),
                       gpu.allocate<int>(signals)};
  gpu.zero(state.stopped, signals);
  for (int64_t sweep = 0; sweep < s.max_sweeps; ++sweep) {
    gpu.launch(sweep_tiles<T>, signals * tiles, kMostThreads, fixed, s, state, sweep == 0);
    gpu.launch(conclude<T>, signals, 256, sizeof(Flags), s, state, sweep + 1);
  }
}

template void vmd_sweeps(const Sweeps<float>&, Executor);
template void vmd_sweeps(const Sweeps<double>&, Executor);

}  // namespace pipeops

// A bin's updates need only the last sweep's centres, so a sweep is one pass over tiles of bins
// and one reduction. Tiles' sums are added in a fixed order, whichever threads made them.
#include <omp.h>

#include <cmath>
#include <vector>

#include "common/buffer.h"
#include "common/parallel.h"
#include "common/simd.h"
#include "vmd/vmd.h"

namespace pipeops {
namespace {

template <class T>
class Decomposition {
  static constexpr int L = kLanes<T>, kLongestTile = 768, kGap = 1024 / sizeof(T);
  using V = Vec<T>;

 public:
  Decomposition(const Sweeps<T>& sweeps, int team)
      : s_(sweeps),
        bins_(round_up(sweeps.length(), 16)),
        tiles_(bins_ <= kLongestTile ? 1 : round_up(ceil_div(bins_, kLongestTile), 2)),
        sums_(2 * tiles_ * sweeps.count()),
        centres_(team * round_up(sweeps.count(), 8)),
        rows_(1 + (sweeps.tau != 0) + sweeps.count() * (sweeps.previous_modes.data ? 2 : 1)),
        storage_(rows_ * bins_ + tiles_ * kGap) {}

  // Every member of a team calls this for the same signal.
  void run(int64_t signal, int member, int team) {
    const int64_t count = s_.count();
    const int64_t first = tiles_ * member / team, end = tiles_ * (member + 1) / team;
    double* const centres = &centres_[member * round_up(count, 8)];
    std::copy_n(s_.centres.at(signal), count, centres);
    for (int64_t index = first; index < end; ++index) {
      const Tile tile = tile_at(index);
      std::fill_n(tile.data, rows_ * tile.size, T{0});
      std::copy_n(s_.spectrum.at(signal, tile.first), tile.real_bins, tile.data);
    }
    Verdict verdict;
    int64_t sweep = 0;
    do {
      // Two sets of sums, so that one barrier a sweep is enough.
      ModeSums* const sums = &sums_[sweep % 2 * tiles_ * count];
      for (int64_t tile = first; tile < end; ++tile)
        sweep_tile(sweep, tile_at(tile), centres, sums + tile * count);
      wait(team);
      verdict = {};
      for (int64_t k = 0; k < count; ++k) {
        ModeSums total{};
        for (const ModeSums* part = sums + k; part < sums + tiles_ * count; part += count) {
          total += *part;
        }
        centres[k] = s_.next_centre(k, centres[k], total);
        verdict.add(s_, total);
      }
      if (member == 0 && s_.history.data) std::copy_n(centres, count, s_.history.at(signal, sweep));
    } while (++sweep < s_.max_sweeps && !verdict.converged(s_) && !verdict.failed());
    for (int64_t index = first; index < end; ++index) {
      const Tile tile = tile_at(index);
      for (int64_t k = 0; k < count; ++k) {
        std::copy_n(mode(tile, k, sweep), tile.real_bins, s_.modes.at(signal, k, tile.first));
        if (!s_.previous_modes.data) continue;
        std::copy_n(mode(tile, k, sweep - 1), tile.real_bins,
                    s_.previous_modes.at(signal, k, tile.first));
      }
    }
    if (member == 0) {
      std::copy_n(centres, count, s_.centres.at(signal));
      *s_.outcomes.at(signal, 0) = sweep;
      *s_.outcomes.at(signal, 1) = verdict.converged(s_);
    }
    wait(team);
  }

 private:
  static void wait(int team) {
    if (team > 1) {
#pragma omp barrier
    }
  }

  // Rows of a run of bins: the residual, the modes, and half the dual. They lie together and apart
  // from other tiles, or the hardware's prefetches would pull lines away from other threads.
  struct Tile {
    T* data;
    int64_t first, size, real_bins;
  };

  Tile tile_at(int64_t index) const {
    const int64_t first = bins_ / 16 * index / tiles_ * 16,
                  end = bins_ / 16 * (index + 1) / tiles_ * 16;
    return {&storage_[rows_ * first + index * kGap], first, end - first,
            std::min(end, s_.length()) - first};
  }

  // Mode k after this many sweeps. Two sets take turns if the previous one is wanted.
  T* mode(const Tile& tile, int64_t k, int64_t sweeps) const {
    const int64_t set = s_.previous_modes.data ? sweeps % 2 : 0;
    return tile.data + (1 + set * s_.count() + k) * tile.size;
  }

  void sweep_tile(int64_t sweep, const Tile& tile, const double* centres, ModeSums* sums) const {
    const int64_t first = tile.first, size = tile.size;
    T* const residual = tile.data;
    for (int64_t k = 0; k < s_.count(); ++k) {
      const double centre = centres[k] / s_.bin_width();
      const double origin = first + nearest_bin(centre - first, size);
      sums[k] = update(residual, mode(tile, k, sweep), mode(tile, k, sweep + 1), size,
                       first - origin, centre - origin);
      sums[k].moment += origin * sums[k].power;
    }
    if (s_.tau == 0) return;
    T* const half_dual = tile.data + (rows_ - 1) * size;
    const T half_tau = s_.tau / 2;
    for (int64_t j = 0; j < size; j += L) {
      V rest = load(residual + j), dual = load(half_dual + j);
      ascend(rest, dual, half_tau);
      store(residual + j, rest);
      store(half_dual + j, dual);
    }
  }

  ModeSums update(T* residual, const T* from, T* to, int64_t size, T first_bin,
                  double centre) const {
    const double slope = std::sqrt(s_.alpha) * s_.bin_width();
    const V scale = splat<T>(slope), shift = splat<T>(-slope * centre);
    V power[2] = {}, moment[2] = {}, change[2] = {};
    V bin[2] = {first_bin + lane_numbers<T>(), first_bin + T{L} + lane_numbers<T>()};
    const auto step = [&](int64_t j, auto i) PIPEOPS_INLINE_LAMBDA {
      V mode = in_register(load(from + j)), rest = in_register(load(residual + j));
      const V difference = relax(rest, mode, bin[i] * scale + shift), square = mode * mode;
      store(to + j, mode);
      store(residual + j, rest);
      power[i] += in_register(square);
      moment[i] += square * bin[i];
      change[i] += difference * difference;
      bin[i] += T{2 * L};
    };
    int64_t j = 0;
    for (; j + 2 * L <= size; j += 2 * L)
      unroll<2>([&](auto i) PIPEOPS_INLINE_LAMBDA { step(j + i * L, i); });
    if (j < size) step(j, std::integral_constant<int, 0>{});
    return {sum_lanes(power[0] + power[1]), sum_lanes(moment[0] + moment[1]),
            sum_lanes(change[0] + change[1])};
  }

  const Sweeps<T>& s_;
  int64_t bins_, tiles_;
  Buffer<ModeSums> sums_;
  Buffer<double> centres_;
  int64_t rows_;
  Buffer<T> storage_;
};

}  // namespace

template <class T>
void vmd_sweeps(const Sweeps<T>& sweeps, int threads) {
  // Signals left over after whole rounds are shared by all threads, if that repays the barriers.
  constexpr int64_t kBarrierInUpdates = 4000;
  const int64_t signals = sweeps.modes.shape[0], left_over = signals % threads;
  const int64_t updates = sweeps.count() * sweeps.length();
  const bool share =
      left_over * (updates / threads + kBarrierInUpdates) < updates && sweeps.length() > 768;
  const int64_t alone = share ? signals - left_over : signals;
  parallel_workers(alone, threads, [&] {
    return [work = Decomposition<T>(sweeps, 1)](int64_t signal) mutable { work.run(signal, 0, 1); };
  });
  if (alone == signals) return;
  Decomposition<T> work(sweeps, threads);
#pragma omp parallel num_threads(threads)
  {
    [[maybe_unused]] const FlushDenormals flush;
    for (int64_t signal = alone; signal < signals; ++signal)
      work.run(signal, omp_get_thread_num(), omp_get_num_threads());
  }
}

template void vmd_sweeps(const Sweeps<float>&, int);
template void vmd_sweeps(const Sweeps<double>&, int);

}  // namespace pipeops

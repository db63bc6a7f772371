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
  static constexpr int L = kLanes<T>, kLongestTile = 768;
  using V = Vec<T>;

 public:
  Decomposition(const Sweeps<T>& sweeps, int team)
      : s_(sweeps),
        bins_(sweeps.modes.shape[2]),
        tiles_(bins_ <= kLongestTile ? 1 : round_up(ceil_div(bins_, kLongestTile), 2)),
        sums_(2 * tiles_ * sweeps.count()),
        centres_(team * round_up(sweeps.count(), 8)),
        half_dual_(sweeps.tau != 0 ? bins_ : 0) {}

  // Every member of a team calls this for the same signal.
  void run(int64_t signal, int member, int team) {
    const int64_t count = s_.count();
    const int64_t first = tiles_ * member / team, end = tiles_ * (member + 1) / team;
    double* const centres = &centres_[member * round_up(count, 8)];
    std::copy_n(s_.centres.at(signal), count, centres);
    if (s_.tau != 0) std::fill(&half_dual_[tile_start(first)], &half_dual_[tile_start(end)], T{0});
    Verdict verdict;
    int64_t sweep = 0;
    do {
      // Two sets of sums, so that one barrier a sweep is enough.
      ModeSums* const sums = &sums_[sweep % 2 * tiles_ * count];
      for (int64_t tile = first; tile < end; ++tile)
        sweep_tile(signal, sweep, tile, centres, sums + tile * count);
      wait(team);
      verdict = {};
      for (int64_t k = 0; k < count; ++k) {
        ModeSums total{};
        for (const ModeSums* part = sums + k; part < sums + tiles_ * count; part += count) {
          total = {total.power + part->power, total.moment + part->moment,
                   total.change + part->change};
        }
        centres[k] = s_.next_centre(k, centres[k], total);
        verdict.add(s_, total);
      }
      if (member == 0 && s_.history.data) std::copy_n(centres, count, s_.history.at(signal, sweep));
    } while (++sweep < s_.max_sweeps && !verdict.converged(s_) && !verdict.failed());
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

  int64_t tile_start(int64_t tile) const { return bins_ / 16 * tile / tiles_ * 16; }

  void sweep_tile(int64_t signal, int64_t sweep, int64_t tile, const double* centres,
                  ModeSums* sums) const {
    const int64_t first = tile_start(tile), size = tile_start(tile + 1) - first;
    const View<T, 3>& other = s_.other_modes.data ? s_.other_modes : s_.modes;
    const View<T, 3>&from = sweep % 2 ? s_.modes : other, &to = sweep % 2 ? other : s_.modes;
    T* const residual = s_.residual.at(signal, first);
    for (int64_t k = 0; k < s_.count(); ++k) {
      // Bins count from the centre's nearest, which float32 can do finely at any length.
      const double centre = centres[k] / s_.bin_width();
      const double origin = std::clamp<double>(std::nearbyint(centre), first, first + size);
      sums[k] = update(residual, from.at(signal, k, first), to.at(signal, k, first), size,
                       first - origin, centre - origin);
      sums[k].moment += origin * sums[k].power;
    }
    if (s_.tau == 0) return;
    // The residual includes -lambda / 2, so the modes' sum less the signal is -(residual + lambda /
    // 2).
    T* const half_dual = &half_dual_[first];
    const T half_tau = s_.tau / 2;
    for (int64_t j = 0; j < size; j += L) {
      const V step = -half_tau * (load(residual + j) + load(half_dual + j));
      store(half_dual + j, load(half_dual + j) + step);
      store(residual + j, load(residual + j) - step);
    }
  }

  ModeSums update(T* residual, const T* from, T* to, int64_t size, T first_bin,
                  double centre) const {
    const double slope = std::sqrt(s_.alpha) * s_.bin_width();
    const V scale = splat<T>(slope), shift = splat<T>(-slope * centre);
    V power[2] = {}, moment[2] = {}, change[2] = {};
    V bin[2] = {first_bin + lane_numbers<T>(), first_bin + T{L} + lane_numbers<T>()};
    const auto step = [&](int64_t j, auto i) PIPEOPS_INLINE_LAMBDA {
      const V distance = bin[i] * scale + shift, old = in_register(load(from + j)),
              rest = in_register(load(residual + j));
      const V mode = (rest + old) / (distance * distance + 1), difference = mode - old,
              square = mode * mode;
      store(to + j, mode);
      store(residual + j, rest - difference);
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
  Buffer<T> half_dual_;
};

}  // namespace

template <class T>
void vmd_sweeps(const Sweeps<T>& sweeps, int threads) {
  // Signals left over after whole rounds are shared by all threads, if that repays the barriers.
  constexpr int64_t kBarrierInUpdates = 4000;
  const int64_t signals = sweeps.modes.shape[0], left_over = signals % threads;
  const int64_t updates = sweeps.count() * sweeps.length;
  const bool share =
      left_over * (updates / threads + kBarrierInUpdates) < updates && sweeps.length > 768;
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

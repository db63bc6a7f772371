// Multiplies rows by a small matrix, which is packed once and reused at each step of a recurrence.
#pragma once

#include <omp.h>

#include "common/buffer.h"
#include "common/parallel.h"
#include "common/rows.h"

namespace pipeops {

// The matrix is stored as `count` panels of `depth` rows by three SIMD vectors of columns. The sums
// for four input rows times one panel then fill twelve registers.
template <class T>
class Panels {
  using V = Vec<T>;

 public:
  Panels(int64_t count, int64_t depth) : count_(count), depth_(depth), packed_(3 * count * depth) {}

  // Packs the matrix, and then calls step(t, rows, panel, first_row) for every block of rows and
  // every panel, one time step t after another. columns(panel, vector) returns the region to pack.
  template <class Columns, class Step>
  void walk(int64_t steps, int64_t batch, int threads, Columns columns, Step step) {
    // Splitting the batch's rows among threads needs no barrier between steps, but makes each
    // thread read the whole matrix. Splitting the panels is the reverse.
    const bool fits_cache = 3 * count_ * depth_ * sizeof(V) <= 256 << 10;
    const bool by_rows = batch >= (fits_cache ? 4 : 32) * threads;
    const bool repays_barriers = (batch + 1) * count_ * depth_ > 4000;
    Barrier barrier;
    on_each_thread(by_rows || repays_barriers ? threads : 1, [&](Cancellation& cancellation) {
      const auto share = [](int64_t total) {
        return Range{0, total}.share(omp_get_thread_num(), omp_get_num_threads());
      };
      const Range packs = share(count_);
      for (int64_t i = 3 * packs.first; i < 3 * packs.end; ++i) {
        read_rows<1>(columns(i / 3, i % 3), depth_, reinterpret_cast<T*>(&packed_[i * depth_]));
      }
      barrier.wait(omp_get_num_threads(), cancellation);
      const Range rows = by_rows ? share(batch) : Range{0, batch};
      const Range panels = by_rows ? Range{0, count_} : packs;
      for (int64_t first = rows.first; first < rows.end; first += kRowsAtOnce) {
        for (int64_t t = 0; t < steps; ++t) {
          visit(t, panels, {first, std::min(first + kRowsAtOnce, rows.end)}, step);
          if (!by_rows) barrier.wait(omp_get_num_threads(), cancellation);
          cancellation.check();
        }
      }
    });
  }

  // Multiplies `Rows` input rows, which lie `stride` apart, by one panel, and adds to `sums`.
  template <int Rows>
  PIPEOPS_INLINE void multiply(const T* rows, int64_t stride, int64_t panel,
                               V (&sums)[Rows][3]) const {
    // With few rows, several independent accumulators hide the latency of an addition.
    constexpr int kChains = 4 / Rows;
    const int64_t depth = depth_;
    const V* const columns = &packed_[3 * panel * depth];
    V chains[kChains][Rows][3] = {};
    const auto add = [&](auto chain, int64_t k) PIPEOPS_INLINE_LAMBDA {
      V column[3];
      unroll<3>([&](auto v) PIPEOPS_INLINE_LAMBDA {
        column[v] = Rows > 1 ? in_register(columns[v * depth + k]) : columns[v * depth + k];
      });
      unroll<Rows>([&](auto r) PIPEOPS_INLINE_LAMBDA {
        const V value = splat(rows[r * stride + k]);
        unroll<3>([&](auto v) PIPEOPS_INLINE_LAMBDA { chains[chain][r][v] += value * column[v]; });
      });
    };
    int64_t k = 0;
    for (; k + kChains <= depth; k += kChains) {
      unroll<kChains>([&](auto chain) PIPEOPS_INLINE_LAMBDA { add(chain, k + chain); });
    }
    for (; k < depth; ++k) add(std::integral_constant<int, 0>{}, k);
    unroll<kChains * Rows * 3>([&](auto i) PIPEOPS_INLINE_LAMBDA {
      sums[i / 3 % Rows][i % 3] += chains[i / 3 / Rows][i / 3 % Rows][i % 3];
    });
  }

 private:
  static constexpr int64_t kRowsAtOnce = 64;

  // Visits the panels in alternating order, so that a step starts with those still in cache.
  template <class Step>
  static void visit(int64_t t, Range panels, Range rows, Step& step) {
    for (int64_t i = panels.first; i < panels.end; ++i) {
      const int64_t panel = t % 2 ? panels.first + panels.end - 1 - i : i;
      int64_t row = rows.first;
      unroll<3>([&](auto shift) {
        constexpr int kRows = 4 >> shift;
        for (; row + kRows <= rows.end; row += kRows) {
          step(t, std::integral_constant<int, kRows>{}, panel, row);
        }
      });
    }
  }

  int64_t count_, depth_;
  Buffer<V> packed_;
};

}  // namespace pipeops

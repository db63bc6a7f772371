// Parallel loops and barriers for the CPU kernels, on the OpenMP runtime that torch has already
// loaded.
#pragma once

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "common/cancellation.h"
#include "common/view.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace pipeops {

// Flushes subnormal numbers to zero while it lives. They are up to a hundred times slower on x86,
// and Gaussian tails and decaying states are full of them.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(saved_ | 0x8040); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

// A barrier that yields the core after a short spin. OpenMP's own spins for milliseconds, which is
// very slow when two threads share a core.
class Barrier {
 public:
  // Waits for `team` threads. It throws if the kernel is cancelled meanwhile, since the other
  // threads may then never arrive.
  void wait(int team, Cancellation& cancellation) {
    if (team == 1) return;
    const int64_t all_here = (arrivals_.fetch_add(1) / team + 1) * team;
    for (int spins = 0; arrivals_.load(std::memory_order_acquire) < all_here; ++spins) {
      if (spins < kSpins) continue;
      spins = kSpins;
      cancellation.check();
      std::this_thread::yield();
    }
  }

 private:
  static constexpr int kSpins = 4000;
  alignas(64) std::atomic<int64_t> arrivals_ = 0;
};

// Runs body(cancellation) on every thread, and then rethrows the first exception of any of them.
// Pass torch's thread count or 1: any other size makes libgomp end and restart threads.
template <class Body>
void on_each_thread(int threads, Body body) {
  Cancellation cancellation;
#pragma omp parallel num_threads(threads)
  {
    [[maybe_unused]] const FlushDenormals flush;
    cancellation.guard([&] { body(cancellation); });
    cancellation.finish();
  }
  cancellation.rethrow();
}

// Runs make_worker() at most once on each thread, and worker(task) for every task in [0, tasks).
// A worker with long tasks takes (task, cancellation) instead, and checks that as it goes.
// Each thread starts on the share that torch's own loops would give it, whose data is then often
// still in its core's cache, and goes on to help with the others. Within a share, long runs of
// neighbouring tasks are taken first and short ones last.
template <class MakeWorker>
void parallel_workers(int64_t tasks, int threads, MakeWorker make_worker) {
  if (tasks <= 0) return;
  if (tasks == 1) threads = 1;
  struct alignas(64) Counter {
    std::atomic<int64_t> taken = 0;
  };
  std::vector<Counter> counters(threads);
  on_each_thread(threads, [&](Cancellation& cancellation) {
    const auto work_through = [&](int part, auto& worker) {
      const Range share = Range{0, tasks}.share(part, threads);
      std::atomic<int64_t>& taken = counters[part].taken;
      while (taken.load() < share.size()) {
        const int64_t run = std::max<int64_t>(1, (share.size() - taken.load()) / 4);
        const int64_t first = share.first + taken.fetch_add(run);
        for (int64_t task = first; task < std::min(first + run, share.end); ++task) {
          cancellation.check();
          if constexpr (requires { worker(task, cancellation); }) {
            worker(task, cancellation);
          } else {
            worker(task);
          }
        }
      }
    };
    // With fewer tasks than threads, one that has no share should not set up a worker.
    const int own = omp_get_thread_num();
    if (own > 0 && Range{0, tasks}.share(own, threads).size() == 0) return;
    auto worker = make_worker();
    for (int i = 0; i < threads; ++i) work_through((own + i) % threads, worker);
  });
}

template <class Body>
void parallel_for(int64_t tasks, int threads, Body body) {
  parallel_workers(tasks, threads, [&] { return body; });
}

}  // namespace pipeops

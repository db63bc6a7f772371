// A block goes along its channels a tile at a time. A channel's lanes take sixteen steps each: they
// run them from zero, join the results with shuffles, and run them again from their true starts,
// with the decays still in registers. The next tile is on its way meanwhile.
//
// If rows and channels cannot fill the card, time is split too, which takes a measuring pass.
#include "scan/carry_cuda.cuh"
#include "scan/part_cuda.cuh"

#ifndef TOG
#define TOG 1
#endif
#ifndef BLK
#define BLK 2
#endif
namespace pipeops {
namespace {

template <class T>
constexpr int kThreads = 1024 / sizeof(T);
constexpr int kResidentBlocks = BLK, kTogether = TOG;

template <class T, int Lanes>
struct Staged {
  static constexpr int kChannels = kThreads<T> / Lanes, kSteps = Lanes * kRun,
                       kStates = kChannels / 2;
  Tile<T, kChannels, kSteps, kThreads<T>> u, delta, out;  // z comes in where y goes out
  Tile<T, kStates, kSteps, kThreads<T>> B[2], C[2];       // they take turns
  struct State {
    T rate, carried, measured;  // A for powers of two; at the tile's start; the tile's, from zero
  } states[kPassStates][kChannels];
};

// Varying promises that B and C both do, which leaves no branch among the states.
template <class T, int Lanes, bool Varying, bool Measure>
class Runner {
  using S = Staged<T, Lanes>;
  // A warp's channels take turns, so that neighbouring lanes read the same B and C.
  static constexpr int kApart = kWarp / Lanes;

 public:
  __device__ Runner(const Scan<T>& s, int64_t task)
      : me(s, task, threadIdx.x / kWarp * kApart + threadIdx.x % kApart),
        s_(s),
        staged_(*shared_memory<S>()),
        slot_(threadIdx.x % kWarp / kApart) {
    const int64_t tiles = ceil_div(s.u.shape[2], S::kSteps);
    first_ = tiles * me.segment / s.segments * S::kSteps;
    end_ = tiles * (me.segment + 1) / s.segments * S::kSteps;
  }

  // One pass. start(n) gives a state of this thread's channel, and finish(n, state, dt) takes it.
  template <class Start, class Finish>
  __device__ __forceinline__ void scan(const View<T, 3>& y, Start start, Finish finish) {
    __syncthreads();
    fetch_inputs(first_);
    fetch_coefficients(0, first_);
    for (int n = slot_; n < kPassStates; n += Lanes) {
      const bool exists = me.has_channel() && n < me.states;
      state(n).rate = exists ? *s_.A.at(me.channel(), me.first_state + n) * kLog2e<T> : T{0};
      state(n).carried = exists ? start(me.first_state + n) : T{0};
    }
    double covered = 0;
    for (int64_t time = first_; time < end_; time += S::kSteps) covered += cross(time, y);
    for (int n = slot_; n < me.states && me.has_channel(); n += Lanes)
      finish(me.first_state + n, state(n).carried, T(covered));
  }

  Part<T> me;

 private:
  // A lane's steps. `own` is the dt that they cover, and `before` that of the lanes before.
  struct Steps {
    Run<T> dt, drive, y;
    T own, before;
    T* checkpoint;
    int kept_states;  // none, unless a chunk starts here
  };

  __device__ __forceinline__ auto& state(int n) const { return staged_.states[n][me.column]; }

  __device__ __forceinline__ void fetch_inputs(int64_t time) const {
    staged_.u.fetch(me.series(s_.u, time, S::kSteps));
    staged_.delta.fetch(me.series(s_.delta, time, S::kSteps));
  }

  __device__ __forceinline__ void fetch_coefficients(int n, int64_t time) {
    turn_ ^= 1;
    if (Varying || s_.B_varies) staged_.B[turn_].fetch(me.B_patch(n, time, S::kSteps));
    if (!Measure && (Varying || s_.C_varies)) staged_.C[turn_].fetch(me.C_patch(n, time, S::kSteps));
  }

  // The value of the lane `distance` before this one in its channel, or zero.
  __device__ __forceinline__ T earlier(T value, int distance) const {
    const T given = __shfl_up_sync(kWholeWarp, value, distance * kApart);
    return slot_ >= distance ? given : T{0};
  }

  template <class Body>
  __device__ __forceinline__ static void for_each_distance(Body body) {
    unroll<std::countr_zero(unsigned{Lanes})>([&](auto level) { body(1 << level); });
  }

  // Takes the states over one tile, and returns the dt that it covers.
  __device__ __forceinline__ T cross(int64_t time, const View<T, 3>& y) {
    await_copies();
    const int64_t own_time = time + slot_ * kRun;
    const int live = within(me.length - own_time, kRun);
    Steps steps{me.step_sizes(staged_.delta.run(me.column, slot_), live),
                staged_.u.run(me.column, slot_)};
    if (!Measure && s_.D.data && me.first_state == 0) {
      const T skip = me.of_channel(s_.D);
      unroll<kRun>([&](auto t) { steps.y.values[t] = skip * steps.drive.values[t]; });
    }
    unroll<kRun>([&](auto t) { steps.drive.values[t] *= steps.dt.values[t]; });
    T so_far = steps.own = steps.dt.sum();
    for_each_distance([&](int distance) { so_far += earlier(so_far, distance); });
    steps.before = earlier(so_far, 1);
    if (!Measure && s_.checkpoints.data && own_time % kChunk == 0 && own_time < s_.u.shape[2] &&
        me.has_channel()) {
      steps.checkpoint = s_.checkpoints.at(me.row, own_time / kChunk, me.first_state, me.channel());
      steps.kept_states = me.states;
    }
    const int64_t next = time + S::kSteps;
#pragma unroll 1
    for (int first = 0; first < me.states; first += S::kStates) {
      // The inputs are fetched last, and have until the second stage's end to arrive.
      first == 0 ? __syncthreads() : first == S::kStates ? await_copies<1>() : await_copies();
      const int turn = turn_, beyond = first + S::kStates;
      if (beyond < me.states || next < end_)
        fetch_coefficients(beyond < me.states ? beyond : 0, beyond < me.states ? time : next);
      close_copies();
      if (first == 0 && next < end_) fetch_inputs(next);
      if (first == 0 && !Measure && s_.z.data) staged_.out.fetch(me.series(s_.z, time, S::kSteps));
      close_copies();
#pragma unroll 1
      for (int n = first; n < (beyond < me.states ? beyond : me.states); n += kTogether)
        take_states(n, turn, steps);
    }
    if constexpr (Measure) {
      __syncthreads();
    } else {
      Run<T>& out = staged_.out.run(me.column, slot_);
      if (s_.z.data) {
        await_copies();
        steps.y = gated(steps.y, out);
      }
      out = only_first(live, steps.y);
      staged_.out.store(me.series(y, time, S::kSteps), me.first_state > 0);
    }
    const T covered = __shfl_sync(kWholeWarp, so_far, threadIdx.x % kApart + kWarp - kApart, kWarp);
    for (int n = slot_; n < me.states; n += Lanes) {
      auto& each = state(n);
      each.carried = Stretch<T>{each.rate * kLn2<T> * covered, each.measured}(each.carried);
    }
    return covered;
  }

  template <class Coefficients>
  __device__ __forceinline__ Run<T> over_steps(Coefficients& tile, const View<const T, 4>& tensor,
                                               bool varies, int n) const {
    if (Varying || varies) return tile.run(unsigned(n) % S::kStates, slot_);
    const bool exists = me.has_channel() && n < me.states;
    return repeated(exists ? *tensor.at(0, me.channel(), me.first_state + n) : T{0});
  }

  // The hardware's exp2 is enough: its error compounds only within a tile.
  __device__ __forceinline__ void take_states(int first, int turn, Steps& steps) const {
    Run<T> decays[kTogether], inputs[kTogether];
    T factors[kTogether], offsets[kTogether] = {};
    unroll<kTogether>([&](auto i) {
      inputs[i] = over_steps(staged_.B[turn], s_.B, s_.B_varies, first + i);
    });
    unroll<kTogether>([&](auto i) {
      const T rate = state(first + i).rate;
      unroll<kRun>([&](auto t) {
        decays[i].values[t] = quick_exp2(steps.dt.values[t] * rate);
        inputs[i].values[t] *= steps.drive.values[t];
        offsets[i] = t == 0 ? inputs[i].values[t] : decays[i].values[t] * offsets[i] + inputs[i].values[t];
      });
      factors[i] = quick_exp2(steps.own * rate);
    });
    for_each_distance([&](int distance) {
      unroll<kTogether>([&](auto i) {
        const T offset = __shfl_up_sync(kWholeWarp, offsets[i], distance * kApart);
        if (slot_ >= distance) offsets[i] += factors[i] * offset;
        // A factor that is wrong for reaching before the first lane is not used again.
        if (2 * distance < Lanes) factors[i] *= __shfl_up_sync(kWholeWarp, factors[i], distance * kApart);
      });
    });
    unroll<kTogether>([&](auto i) {
      auto& each = state(first + i);
      if (slot_ == Lanes - 1) each.measured = offsets[i];
      if constexpr (!Measure) {
        T h = quick_exp2(steps.before * each.rate) * each.carried + earlier(offsets[i], 1);
        if (first + i < steps.kept_states) *steps.checkpoint = h;
        steps.checkpoint += s_.checkpoints.stride[2];
        const Run<T> c = over_steps(staged_.C[turn], s_.C, s_.C_varies, first + i);
        unroll<kRun>([&](auto t) {
          h = decays[i].values[t] * h + inputs[i].values[t];
          steps.y.values[t] += c.values[t] * h;
        });
      }
    });
  }

  const Scan<T>& s_;
  S& staged_;
  const int slot_;
  int turn_ = 0;
  int64_t first_, end_;
};

template <class T, int Lanes, bool Varying>
__global__ void __launch_bounds__(kThreads<T>, kResidentBlocks)
    measure(const __grid_constant__ Scan<T> s, const __grid_constant__ Edges<T> edges) {
  for_each_task(tasks_of(s), [&](int64_t task) {
    Runner<T, Lanes, Varying, true> runner(s, task);
    const Part<T>& me = runner.me;
    runner.me.for_each_pass([&] {
      runner.scan({}, [](int64_t) { return T{0}; }, [&](int64_t n, T state, T covered) {
        *edges.values.at(me.row, me.segment + 1, n, me.channel()) = state;
        if (n == 0) edges.elapsed[(me.row * s.segments + me.segment) * s.dim() + me.channel()] = covered;
      });
    });
  });
}

// `edges` has no data if there is one segment.
template <class T, int Lanes, bool Varying>
__global__ void __launch_bounds__(kThreads<T>, kResidentBlocks)
    forward(const __grid_constant__ Scan<T> s, const __grid_constant__ View<T, 4> edges,
            const __grid_constant__ View<T, 3> y, const __grid_constant__ View<T, 3> last_state) {
  for_each_task(tasks_of(s), [&](int64_t task) {
    Runner<T, Lanes, Varying, false> runner(s, task);
    const Part<T>& me = runner.me;
    const auto start = [&](int64_t n) {
      return edges.data             ? *edges.at(me.row, me.segment, n, me.channel())
             : s.initial_state.data ? *s.initial_state.at(me.row, me.channel(), n)
                                    : T{0};
    };
    runner.me.for_each_pass([&] {
      runner.scan(y, start, [&](int64_t n, T state, T) {
        if (!edges.data) *last_state.at(me.row, me.channel(), n) = state;
      });
    });
  });
}

// The scan, cut up for this many lanes to a channel.
template <int Lanes, class T>
Scan<T> in_parts(Scan<T> s) {
  s.part_channels = Staged<T, Lanes>::kChannels;
  s.segments = 1;
  return s;
}

template <int Lanes, bool Varying, class T>
void launch_scan(const Gpu& gpu, Scan<T> s, View<T, 3> y, View<T, 3> last_state) {
  using S = Staged<T, Lanes>;
  s = in_parts<Lanes>(s);
  if (tasks_of(s) == 0) return;
  Edges<T> edges{};
  const int64_t ways = std::min(kResidentBlocks * gpu.multiprocessors() / tasks_of(s),
                                ceil_div(s.u.shape[2], S::kSteps));
  if (ways >= 4) {
    s.segments = ways;
    edges = allocate_edges(gpu, s);
    gpu.launch(measure<T, Lanes, Varying>, tasks_of(s), kThreads<T>, sizeof(S), s, edges);
    carry_across(gpu, s, false, s.initial_state, edges, last_state);
  }
  gpu.launch(forward<T, Lanes, Varying>, tasks_of(s), kThreads<T>, sizeof(S), s, edges.values, y, last_state);
}

}  // namespace

// Few lanes to a channel spend least on shuffles and on B and C. Many fill the card with fewer
// channels, and leave fewer idle in a small group.
template <class T>
void selective_scan(const Scan<T>& s, View<T, 3> y, View<T, 3> last_state, Executor stream) {
  const Gpu gpu(stream);
#ifdef LANES
  if constexpr (sizeof(T) == 4) return launch_scan<LANES, true>(gpu, s, y, last_state);
#else
  if constexpr (sizeof(T) == 4) {
    if (s.B_varies && s.C_varies) {
    const int64_t enough = gpu.multiprocessors(), length = s.u.shape[2];
    const bool would_split = 2 * tasks_of(in_parts<32>(s)) <= enough && s.shared > 16;
    const bool eight = length <= 128 || would_split || (s.shared > 16 && tasks_of(in_parts<8>(s)) >= 2 * enough);
    const bool sixteen = length <= 256 || sizeof(Staged<T, 32>) > size_t(gpu.shared_limit()) || (s.shared > 8 && tasks_of(in_parts<16>(s)) >= 2 * enough);
    return (eight ? launch_scan<8, true, T> : sixteen ? launch_scan<16, true, T> : launch_scan<32, true, T>)(gpu, s, y, last_state);
    }
  }
  launch_scan<8, false>(gpu, s, y, last_state);
#endif
}

template void selective_scan(const Scan<float>&, View<float, 3>, View<float, 3>, Executor);
template void selective_scan(const Scan<double>&, View<double, 3>, View<double, 3>, Executor);

}  // namespace pipeops

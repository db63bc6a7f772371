// A team of lanes owns one output of one group. Each lane works out one tap's position and passes
// it round, so a position is computed once for many channels.
//
// Channels last, a lane moves 16 bytes of channels. Channels first, a team is one thread with 16
// channels in registers, and a warp reads along time. Either way the taps' re-reads hit L1.
#include <bit>

#include "common/gpu.cuh"
#include "deform/deform.h"

namespace pipeops {
namespace {

constexpr int kThreads = 256;

struct Teams {
  int lanes;
  bool groups_first;  // whether neighbouring teams take neighbouring groups, or outputs
  int64_t blocks_per_signal;
};

template <class T>
struct Tap {
  int64_t whole;
  T fraction, weight;
};

// A lane holds Strip packs of Width channels at a time.
template <class T, int Width, int Strip>
class Lane {
 public:
  using P = Pack<T, Width>;

  __device__ Lane(const Sampling<T>& s, Teams teams, int64_t task)
      : signal(task / teams.blocks_per_signal),
        lane(threadIdx.x & (teams.lanes - 1)),
        s_(s),
        lanes_(teams.lanes),
        channels_(s.group_channels()) {
    const int64_t item =
        task % teams.blocks_per_signal * (kThreads / teams.lanes) + threadIdx.x / teams.lanes;
    // Spare teams go through the motions, since a shuffle needs the whole warp.
    live = item < s.groups() * s.outputs();
    const int64_t inner = teams.groups_first ? s.groups() : s.outputs();
    const int64_t slow = live ? item / inner : 0, fast = live ? item - slow * inner : 0;
    group = teams.groups_first ? fast : slow;
    t = teams.groups_first ? slow : fast;
  }

  // Calls body(whether it is the first) for each strip of the group's channels.
  template <class Body>
  __device__ __forceinline__ void for_each_strip(Body body) {
    int64_t first = 0;
    do {
      const int64_t within = first + lane * Width, left = live ? channels_ - within : 0;
      channel_ = group * channels_ + within;
      left_ = left < Strip * lanes_ * Width ? left : Strip * lanes_ * Width;
      body(first == 0);
    } while ((first += Strip * lanes_ * Width) < channels_);
  }

  // Calls body(i, address) for this lane's packs of a tensor, at one time.
  template <class U, class Body>
  __device__ __forceinline__ void for_each_pack(const View<U, 3>& tensor, int64_t time,
                                                Body body) const {
    U* at = tensor.at(signal, channel_, time);
    const int64_t step = lanes_ * Width * tensor.stride[1];
    unroll<Strip>([&](auto i) PIPEOPS_INLINE_LAMBDA {
      if (i * lanes_ * Width < left_) body(i, at);
      at += step;
    });
  }

  // Calls body(i, left, right) with the samples on each side of a tap.
  template <class Body>
  __device__ __forceinline__ void for_each_pair(int64_t whole, Body body) const {
    const bool has_left = inside(whole), has_right = inside(whole + 1);
    for_each_pack(s_.x, has_left || has_right ? whole : 0, [&](auto i, const T* at) {
      body(i, has_left ? *reinterpret_cast<const P*>(at) : P{},
           has_right ? *reinterpret_cast<const P*>(at + s_.x.stride[2]) : P{});
    });
  }

  template <class Body>
  __device__ __forceinline__ void for_each_tap(Body body) const {
    for (int64_t first = 0; first < s_.taps(); first += lanes_) {
      Tap<T> mine{};
      if (const int64_t k = first + lane; k < s_.taps()) {
        const Position<T> position = s_.position(k, t, *s_.offsets.at(signal, group, k, t));
        mine = {position.whole, position.fraction, *s_.weights.at(signal, group, k, t)};
      }
      for (int i = 0; i < lanes_ && first + i < s_.taps(); ++i) {
        const auto from = [&](auto value) {
          return lanes_ == 1 ? value : __shfl_sync(kWholeWarp, value, i, lanes_);
        };
        body(first + i, Tap<T>{from(mine.whole), from(mine.fraction), from(mine.weight)});
      }
    }
  }

  __device__ __forceinline__ bool inside(int64_t sample) const {
    return uint64_t(sample) < uint64_t(s_.x.shape[2]);
  }

  const int64_t signal;
  const int lane;
  int64_t group, t;
  bool live;

 private:
  const Sampling<T>& s_;
  const int lanes_;
  const int64_t channels_;
  int64_t channel_;  // this lane's first in the strip
  int left_;         // channels from there to the end of the strip
};

template <class T, int Width, int Strip>
__global__ void __launch_bounds__(kThreads, 2)
    forward(const __grid_constant__ Sampling<T> s, Teams teams, View<T, 3> out) {
  using P = Pack<T, Width>;
  for_each_task(out.shape[0] * teams.blocks_per_signal, [&](int64_t task) {
    Lane<T, Width, Strip> me(s, teams, task);
    me.for_each_strip([&](bool) {
      P totals[Strip] = {};
      me.for_each_tap([&](int64_t, Tap<T> tap) {
        const T left_weight = tap.weight * (1 - tap.fraction),
                right_weight = tap.weight * tap.fraction;
        me.for_each_pair(tap.whole, [&](auto i, P left, P right) {
          unroll<Width>([&](auto c) {
            totals[i].values[c] += left_weight * left.values[c] + right_weight * right.values[c];
          });
        });
      });
      me.for_each_pack(out, me.t, [&](auto i, T* at) { *reinterpret_cast<P*>(at) = totals[i]; });
    });
  });
}

// Without grad_x it gives only the taps' gradients, which are free of atomics.
template <class T, int Width, int Strip>
__global__ void __launch_bounds__(kThreads, 2)
    backward(const __grid_constant__ Sampling<T> s, Teams teams, View<const T, 3> grad_out,
             View<T, 3> grad_x, View<T, 4> grad_offsets, View<T, 4> grad_weights) {
  using P = Pack<T, Width>;
  for_each_task(grad_out.shape[0] * teams.blocks_per_signal, [&](int64_t task) {
    Lane<T, Width, Strip> me(s, teams, task);
    me.for_each_strip([&](bool first_strip) {
      P grads[Strip] = {};
      me.for_each_pack(grad_out, me.t,
                       [&](auto i, const T* at) { grads[i] = *reinterpret_cast<const P*>(at); });
      me.for_each_tap([&](int64_t k, Tap<T> tap) {
        T level = 0, slope = 0;
        me.for_each_pair(tap.whole, [&](auto i, P left, P right) {
          unroll<Width>([&](auto c) {
            const T grad = grads[i].values[c];
            level += grad * left.values[c];
            slope += grad * (right.values[c] - left.values[c]);
          });
        });
        for (int side = 0; side < 2; ++side) {
          if (!grad_x.data || !me.inside(tap.whole + side)) continue;
          const T share = tap.weight * (side ? tap.fraction : 1 - tap.fraction);
          me.for_each_pack(grad_x, tap.whole + side, [&](auto i, T* at) {
            unroll<Width>(
                [&](auto c) { atomicAdd(at + c * grad_x.stride[1], share * grads[i].values[c]); });
          });
        }
        level = sum_over_lanes(level, teams.lanes);
        slope = sum_over_lanes(slope, teams.lanes);
        if (!me.live || me.lane) return;
        T &weight = *grad_weights.at(me.signal, me.group, k, me.t),
          &offset = *grad_offsets.at(me.signal, me.group, k, me.t);
        weight = (first_strip ? 0 : weight) + level + tap.fraction * slope;
        offset = (first_strip ? 0 : offset) + tap.weight * slope * T(s.offset_scale);
      });
    });
  });
}

template <class T>
constexpr int kPacked = 16 / sizeof(T);

template <class T>
bool has_packs(View<T, 3> tensor, int64_t group_channels) {
  return tensor.stride[1] == 1 && reinterpret_cast<uintptr_t>(tensor.data) % 16 == 0 &&
         (tensor.stride[0] | tensor.stride[2] | group_channels) % kPacked<T> == 0;
}

template <class T>
Teams teams_for(const Sampling<T>& s, bool packed) {
  const bool channels_last = s.x.stride[1] == 1 && s.x.stride[2] != 1;
  const uint64_t packs = packed          ? s.group_channels() / kPacked<T>
                         : channels_last ? s.group_channels() / 4
                                         : 1;
  const int lanes = std::min<uint64_t>(std::bit_ceil(packs), kWarp);
  return {lanes, channels_last, ceil_div(s.groups() * s.outputs(), kThreads / lanes)};
}

}  // namespace

template <class T>
void deform_sample(const Sampling<T>& s, View<T, 3> out, Executor stream) {
  const bool packed = has_packs(s.x, s.group_channels()) && has_packs(out, 0);
  const Teams teams = teams_for(s, packed);
  Gpu(stream).launch(packed ? forward<T, kPacked<T>, 1> : forward<T, 1, 16>,
                     out.shape[0] * teams.blocks_per_signal, kThreads, 0, s, teams, out);
}

template <class T>
void deform_sample_backward(const Sampling<T>& s, View<const T, 3> grad_out, View<T, 3> grad_x,
                            View<T, 4> grad_offsets, View<T, 4> grad_weights, Executor stream) {
  const Gpu gpu(stream);
  const bool packed = has_packs(s.x, s.group_channels()) && has_packs(grad_out, 0);
  const Teams teams = teams_for(s, packed);
  gpu.zero(grad_x.data, grad_x.shape[0] * grad_x.shape[1] * grad_x.shape[2]);
  gpu.launch(packed ? backward<T, kPacked<T>, 1> : backward<T, 1, 16>,
             grad_out.shape[0] * teams.blocks_per_signal, kThreads, 0, s, teams, grad_out, grad_x,
             grad_offsets, grad_weights);
}

PIPEOPS_INSTANTIATE_DEFORM(float)
PIPEOPS_INSTANTIATE_DEFORM(double)

}  // namespace pipeops

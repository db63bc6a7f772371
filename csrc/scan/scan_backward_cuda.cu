// A warp replays its chunk from the checkpoint, keeping the states at each tile's start. It then
// goes back over the tiles one state at a time, with that state's sixteen steps in registers.
#include "scan/edges_cuda.cuh"

namespace pipeops {
namespace {

constexpr int kTileValues = kWarp * kSide, kReplayValues = kChunk / kSide * kTileValues;
constexpr int kBackwardWarps = 8;

template <class T>
struct BackwardTiles : Tiles<T> {
  constexpr BackwardTiles(const Scan<T>& s, T* memory)
      : Tiles<T>(s, memory),
        grad_y(this->stock.take()),
        start(this->stock.take()),
        rates(this->stock.take()),
        adjoint(this->stock.take()),
        grad_A(this->stock.take()),
        grad_B(this->stock.take(s.B_varies ? 0 : kWarp)),
        grad_C(this->stock.take(s.C_varies ? 0 : kWarp)) {}

  Tile<T> grad_y;
  Tile<T> start, rates, adjoint, grad_A, grad_B, grad_C;  // (channel, state)
};

// A tile's sums over the pass's states, for one channel.
template <class T>
struct StepSums {
  Row<T> y, grad_drive, grad_exponent;
};

// One state's B or C over a tile whose rows are states or, if it is constant, channels.
template <class T>
__device__ __forceinline__ Row<T> over_steps(Tile<T> tile, bool varies, int n) {
  if (varies) return tile.row(n);
  Row<T> same;
  unroll<kSide>([&](auto t) { same.values[t] = tile.at(threadIdx.x, n); });
  return same;
}

template <class T>
__device__ __forceinline__ StepSums<T> reverse(const Chunk<T>& me, const BackwardTiles<T>& tiles,
                                               int from, const Row<T>& dt, const Row<T>& given,
                                               const View<T, 5>& varying) {
  const int lane = threadIdx.x;
  Row<T> drive = tiles.u.mine();
  unroll<kSide>([&](auto t) { drive.values[t] *= dt.values[t]; });
  const int step = from + lane % kSide;
  T* shared_sum = varying.at(me.row, me.part, me.first_state, lane / kSide, me.index * kChunk + step);
  StepSums<T> sums{};
#pragma unroll 1
  for (int n = 0; n < me.states; ++n, shared_sum += varying.stride[2]) {
    const Row<T> b = over_steps(tiles.B, me.s.B_varies, n),
                 c = over_steps(tiles.C, me.s.C_varies, n);
    const T rate = tiles.rates.at(lane, n);
    T h[kSide + 1] = {tiles.start.at(lane, n)}, decay[kSide];
    unroll<kSide>([&](auto t) {
      decay[t] = quick_exp2(dt.values[t] * rate);
      h[t + 1] = decay[t] * h[t] + drive.values[t] * b.values[t];
    });
    T g = tiles.adjoint.at(lane, n), grad_A = 0;
    Row<T> grad_B, grad_C;
    unroll<kSide>([&](auto back) {
      constexpr int t = kSide - 1 - decltype(back)::value;
      g += c.values[t] * given.values[t];
      grad_B.values[t] = g * drive.values[t];
      grad_C.values[t] = h[t + 1] * given.values[t];
      sums.y.values[t] += h[t + 1] * c.values[t];
      sums.grad_drive.values[t] += g * b.values[t];
      g *= decay[t];
      const T grad_exponent = g * h[t];
      grad_A += grad_exponent * dt.values[t];
      sums.grad_exponent.values[t] += grad_exponent * rate;
    });
    tiles.adjoint.at(lane, n) = g;
    tiles.grad_A.at(lane, n) += grad_A;
    if (!me.s.B_varies) tiles.grad_B.at(lane, n) += grad_B.sum();
    if (!me.s.C_varies) tiles.grad_C.at(lane, n) += grad_C.sum();
    if (!me.s.B_varies && !me.s.C_varies) continue;
    Pack<T, kWarp> both;
    unroll<kSide>([&](auto t) {
      both.values[t] = grad_B.values[t];
      both.values[kSide + t] = grad_C.values[t];
    });
    const T total = sum_and_deal(both);
    if (step < me.live_steps) *shared_sum = total;
  }
  return sums;
}

template <class T>
struct ChannelSums {
  T grad_D, grad_bias;
};

// The gradients for one tile of steps. Each takes the place of its input on the way out.
template <class T>
__device__ __forceinline__ void differentiate(const Chunk<T>& me, const BackwardTiles<T>& tiles,
                                              int from, const ScanGradients<T>& grads,
                                              ChannelSums<T>& channel) {
  const Scan<T>& s = me.s;
  const Row<T> dt = me.template step_sizes<kSide>(from),
               given = me.gated(tiles.grad_y.mine(), from);
  const StepSums<T> sums = reverse(me, tiles, from, dt, given, grads.varying);
  const bool later = me.first_state > 0;
  const T skip = later ? T{0} : me.of_channel(s.D);
  const Row<T> u = tiles.u.mine();
  Row<T> grad_u, grad_delta;
  unroll<kSide>([&](auto t) {
    const T grad_drive = sums.grad_drive.values[t];
    grad_u.values[t] = grad_drive * dt.values[t] + skip * given.values[t];
    grad_delta.values[t] = sums.grad_exponent.values[t] * T(std::numbers::ln2) + grad_drive * u.values[t];
    if (!later) channel.grad_D += given.values[t] * u.values[t];
  });
  if (s.softplus) {
    const Row<T> raw = me.template biased_deltas<kSide>(from);
    unroll<kSide>([&](auto t) { grad_delta.values[t] *= sigmoid(raw.values[t]); });
  }
  tiles.u.mine() = me.only_live(grad_u, from);
  tiles.delta.mine() = grad_delta = me.only_live(grad_delta, from);
  channel.grad_bias += grad_delta.sum();
  if (s.z.data) {
    Row<T> grad_z = tiles.grad_y.mine();
    const Row<T> z = tiles.z.mine();
    unroll<kSide>([&](auto t) {
      const T open = sigmoid(z.values[t]), y = sums.y.values[t] + skip * u.values[t];
      grad_z.values[t] *= y * open * (1 + z.values[t] * (1 - open));
    });
    tiles.z.mine() = me.only_live(grad_z, from);
    tiles.z.store(me.series(grads.z, from), later);
  }
  tiles.u.store(me.series(grads.u, from), later);
  tiles.delta.store(me.series(grads.delta, from), later);
}

// `replays` has room for each block's states at the start of each tile.
template <class T>
__global__ void __launch_bounds__(kWarp, kBackwardWarps)
    backward(const __grid_constant__ Scan<T> s, const __grid_constant__ ScanGradients<T> grads,
             const __grid_constant__ View<T, 4> adjoints, T* replays) {
  const BackwardTiles<T> tiles(s, shared_memory<T>());
  const auto replay = [&](int from) {
    return Patch<T>{replays + int64_t{blockIdx.x} * kReplayValues + from / kSide * kTileValues,
                    kSide, 1, kWarp, kSide};
  };
  for_each_task(tasks_of(s), [&](int64_t task) {
    Chunk<T> me(s, tiles, task);
    ChannelSums<T> channel{};
    me.for_each_pass([&] {
      const int last = (me.steps - 1) / kSide * kSide;
      Row<T> h = me.load(me.edge(s.checkpoints, false));
      for (int from = 0;; from += kSide) {
        me.save(replay(from), h);
        if (from == last) break;
        me.cross(h, from);
      }
      tiles.rates.mine() = me.rates;
      tiles.grad_A.mine() = {};
      if (!s.B_varies) tiles.grad_B.mine() = {};
      if (!s.C_varies) tiles.grad_C.mine() = {};
      tiles.adjoint.fetch(me.edge(adjoints, true));
      for (int from = last; from >= 0; from -= kSide) {
        tiles.start.fetch(replay(from));
        tiles.grad_y.fetch(me.series(grads.y, from));
        if (s.B_varies) tiles.B.template fetch<kSide>(me.B_patch(from).transposed());
        if (s.C_varies) tiles.C.template fetch<kSide>(me.C_patch(from).transposed());
        if (s.z.data) tiles.z.fetch(me.series(s.z, from));
        me.stage(from, s.u, false, false);
        differentiate(me, tiles, from, grads, channel);
      }
      const auto per_state = [&](int which) {
        return me.by_state(grads.per_state.at(me.row, me.index, which), grads.per_state.stride[3],
                           grads.per_state.stride[4]);
      };
      tiles.grad_A.store(per_state(0));
      if (!s.B_varies) tiles.grad_B.store(per_state(1));
      if (!s.C_varies) tiles.grad_C.store(per_state(2));
    });
    if (int(threadIdx.x) >= me.channels) return;
    *grads.per_channel.at(me.row, me.index, 0, me.first_channel + threadIdx.x) = channel.grad_D;
    *grads.per_channel.at(me.row, me.index, 1, me.first_channel + threadIdx.x) = channel.grad_bias;
  });
}

}  // namespace

template <class T>
void selective_scan_backward(const Scan<T>& s, const ScanGradients<T>& grads, Executor stream) {
  const Gpu gpu(stream);
  const View<T, 4> adjoints =
      find_edges<true>(gpu, s, grads.y, grads.last_state, {}, grads.initial_state);
  const int64_t blocks = std::min(tasks_of(s), kBackwardWarps * gpu.multiprocessors());
  gpu.launch(backward<T>, blocks, kWarp, BackwardTiles<T>(s, nullptr).stock.bytes(), s, grads,
             adjoints, gpu.allocate<T>(blocks * kReplayValues));
}

template void selective_scan_backward(const Scan<float>&, const ScanGradients<float>&, Executor);
template void selective_scan_backward(const Scan<double>&, const ScanGradients<double>&, Executor);

}  // namespace pipeops

// Time is split into chunks, so that even one record with few channels fills the card. Once the
// states between the chunks are known, each chunk is scanned by itself.
#include "scan/edges_cuda.cuh"

namespace pipeops {
namespace {

template <class T>
__global__ void __launch_bounds__(kWarp, kResidentWarps<T>)
    forward(const __grid_constant__ Scan<T> s, const __grid_constant__ View<T, 4> states,
            const __grid_constant__ View<T, 3> y) {
  const Tiles<T> tiles(s, shared_memory<T>());
  for_each_task(tasks_of(s), [&](int64_t task) {
    Chunk<T> me(s, tiles, task);
    me.for_each_pass([&] {
      Row<T> h = me.load(me.edge(states, false));
      const bool skips = s.D.data && me.first_state == 0;
      const T skip = me.of_channel(s.D);
      for (int from = 0; from < me.steps; from += kSide) {
        me.stage(from, s.u, true, true);
        // y takes the place of u, which is zero past the row's length.
        me.for_each_four(from, [&](int step) {
          const Four<T> u = me.run(tiles.u, step);
          Four<T> out;
          me.advance(h, step, [&](auto t) {
            const Row<T> c = me.C(step + t);
            T& total = out.values[t] = skips ? skip * u.values[t] : T{0};
            unroll<kSide>([&](auto n) { total += c.values[n] * h.values[n]; });
          });
          me.run(tiles.u, step) = me.only_live(me.gated(out, step), step);
        });
        tiles.u.store(me.series(y, from), me.first_state > 0);
      }
    });
  });
}

}  // namespace

template <class T>
void selective_scan(const Scan<T>& s, View<T, 3> y, View<T, 3> last_state, Executor stream) {
  const Gpu gpu(stream);
  const View<T, 4> states =
      find_edges<false>(gpu, s, {}, s.initial_state, s.checkpoints, last_state);
  gpu.launch(forward<T>, tasks_of(s), kWarp, Tiles<T>(s, nullptr).stock.bytes(), s, states, y);
}

template void selective_scan(const Scan<float>&, View<float, 3>, View<float, 3>, Executor);
template void selective_scan(const Scan<double>&, View<double, 3>, View<double, 3>, Executor);

}  // namespace pipeops

// A step is a small matrix product whose sums go through the gates while still in registers.
#include "gru/gru.h"

#include "common/elementary.h"
#include "common/panels.h"

namespace pipeops {

// A panel is the three gates of one vector of units.
template <class T>
void gru_steps(const Recurrence<T>& gru, View<const T, 3> inputs, View<const T, 1> bias,
               int threads) {
  using V = Vec<T>;
  constexpr int L = kLanes<T>;
  const int64_t units = gru.units();
  Panels<T> panels(ceil_div(units, L), units);
  const auto columns = [&](int64_t panel, int64_t gate) {
    return Region<const T>{gru.weight.at(gate * units + panel * L), units - panel * L,
                           gru.weight.stride[0], 1};
  };
  const auto step = [&]<int Rows>(int64_t t, std::integral_constant<int, Rows>, int64_t panel,
                                  int64_t row) {
    const int64_t unit = panel * L, lanes = units - unit;
    const auto get = [&](const T* from, int gate) PIPEOPS_INLINE_LAMBDA {
      return load_some(from + gate * units + unit, 1, lanes);
    };
    V shares[Rows][3] = {}, drives[2 * Rows];
    panels.multiply(gru.state_before(t, row), gru.row_stride_before(t), panel, shares);
    for (int r = 0; r < Rows; ++r) {
      for (int gate = 0; gate < 3 && bias.data; ++gate) shares[r][gate] += get(bias.data, gate);
      for (int gate = 0; gate < 2; ++gate) {
        drives[2 * r + gate] = shares[r][gate] + get(inputs.at(t, row + r), gate);
      }
    }
    Logistic<T> switches[2 * Rows], news[Rows];
    Logistic<T>::template of_each<2 * Rows>(drives, switches);
    V resets[Rows];
    for (int r = 0; r < Rows; ++r) {
      resets[r] = switches[2 * r].sigmoid();
      drives[r] = 2 * (resets[r] * shares[r][2] + get(inputs.at(t, row + r), 2));
    }
    Logistic<T>::template of_each<Rows>(drives, news);
    for (int r = 0; r < Rows; ++r) {
      const V update = switches[2 * r + 1].sigmoid(), fresh = news[r].tanh_of_half();
      const V before = get(gru.state_before(t, row + r), 0);
      store_some(gru.states.at(t, row + r, unit), 1, lanes, fresh + update * (before - fresh));
      const V kept[4] = {resets[r], update, fresh, shares[r][2]};
      for (int i = 0; i < 4 && gru.gates.data; ++i) {
        store_some(gru.gates.at(t, row + r, i * units + unit), 1, lanes, kept[i]);
      }
    }
  };
  panels.walk(gru.steps(), gru.batch(), threads, columns, step);
}

// A panel is three vectors of units. grad_initial carries what passes through the update gate.
template <class T>
void gru_steps_backward(const Recurrence<T>& gru, View<const T, 3> grad_states,
                        View<T, 3> grad_inputs, View<T, 3> grad_shares, View<T, 2> grad_initial,
                        int threads) {
  using V = Vec<T>;
  constexpr int L = kLanes<T>;
  const int64_t units = gru.units();
  Panels<T> panels(ceil_div(units, 3 * L), 3 * units);
  const auto columns = [&](int64_t panel, int64_t vector) {
    const int64_t unit = std::min((3 * panel + vector) * L, units);
    return Region<const T>{gru.weight.at(0, unit), units - unit, 1, gru.weight.stride[0]};
  };
  const auto through_gates = [&](int64_t t, int64_t row, int64_t unit, V grad) {
    const auto get = [&](const T* from, int gate = 0) PIPEOPS_INLINE_LAMBDA {
      return load_some(from + gate * units + unit, 1, units - unit);
    };
    const auto put = [&](T* to, int gate, V value) PIPEOPS_INLINE_LAMBDA {
      store_some(to + gate * units + unit, 1, units - unit, value);
    };
    if (t + 1 < gru.steps()) grad += get(grad_initial.at(row));
    if (t < 0) return put(grad_initial.at(row), 0, grad);
    grad += get(grad_states.at(t, row));
    const T* const gates = gru.gates.at(t, row);
    const V reset = get(gates, 0), update = get(gates, 1), fresh = get(gates, 2);
    const V to_fresh = grad * (1 - update) * (1 - fresh * fresh);
    const V to_gates[3] = {to_fresh * get(gates, 3) * reset * (1 - reset),
                           grad * (get(gru.state_before(t, row)) - fresh) * update * (1 - update),
                           to_fresh};
    for (int gate = 0; gate < 3; ++gate) {
      put(grad_inputs.at(t, row), gate, to_gates[gate]);
      put(grad_shares.at(t, row), gate, gate < 2 ? to_gates[gate] : to_fresh * reset);
    }
    put(grad_initial.at(row), 0, grad * update);
  };
  const auto step = [&]<int Rows>(int64_t done, std::integral_constant<int, Rows>, int64_t panel,
                                  int64_t row) {
    const int64_t t = gru.steps() - 1 - done;
    V grads[Rows][3] = {};
    if (done) panels.multiply(grad_shares.at(t + 1, row), grad_shares.stride[1], panel, grads);
    for (int r = 0; r < Rows; ++r) {
      for (int64_t v = 0, unit = 3 * panel * L; v < 3 && unit < units; ++v, unit += L) {
        through_gates(t, row + r, unit, grads[r][v]);
      }
    }
  };
  panels.walk(gru.steps() + 1, gru.batch(), threads, columns, step);
}

#define PIPEOPS_INSTANTIATE(T)                                                                     \
  template void gru_steps(const Recurrence<T>&, View<const T, 3>, View<const T, 1>, int);          \
  template void gru_steps_backward(const Recurrence<T>&, View<const T, 3>, View<T, 3>, View<T, 3>, \
                                   View<T, 2>, int);
PIPEOPS_INSTANTIATE(float)
PIPEOPS_INSTANTIATE(double)

}  // namespace pipeops

// The recurrence of one GRU layer. Gates are in torch's order: reset, update, new.
#pragma once

#include "common/view.h"

namespace pipeops {

// Every tensor's last axis is dense.
template <class T>
struct Recurrence {
  View<const T, 2> weight;   // (3 units, units)
  View<const T, 2> initial;  // (batch, units)
  View<T, 3> states;         // (steps, batch, units)
  // If given, (steps, batch, 4 units): the gates, and the state's share of the new one. Forward
  // leaves them for backward.
  View<T, 3> gates;

  int64_t steps() const { return states.shape[0]; }
  int64_t batch() const { return states.shape[1]; }
  int64_t units() const { return states.shape[2]; }
  const T* state_before(int64_t step, int64_t row) const {
    return step ? states.at(step - 1, row) : initial.at(row);
  }
  int64_t row_stride_before(int64_t step) const {
    return step ? states.stride[1] : initial.stride[0];
  }
};

// inputs: (steps, batch, 3 units), the input's share of each gate. bias: that of the state's share.
template <class T>
void gru_steps(const Recurrence<T>& gru, View<const T, 3> inputs, View<const T, 1> bias,
               int threads);

// grad_shares is for the state's share of each gate, and is shaped like grad_inputs.
template <class T>
void gru_steps_backward(const Recurrence<T>& gru, View<const T, 3> grad_states,
                        View<T, 3> grad_inputs, View<T, 3> grad_shares, View<T, 2> grad_initial,
                        int threads);

}  // namespace pipeops

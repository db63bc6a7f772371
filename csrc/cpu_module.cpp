// The CPU extension. Python checks shapes, allocates the outputs and passes the thread count.
#include <pybind11/stl.h>

#include "bindings.h"
#include "causal_conv/causal_conv.h"
#include "common/bfloat16.h"
#include "common/buffer.h"
#include "common/cancellation.h"
#include "dense/dense.h"
#include "gru/gru.h"
#include "vmd/cosine.h"

PIPEOPS_FROM_TUPLE(Convolution);
PIPEOPS_FROM_TUPLE(GatedImage);
PIPEOPS_FROM_TUPLE(ImageConvolution);
PIPEOPS_FROM_TUPLE(Recurrence);

namespace pipeops {
namespace {

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names{"baseline"};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) names.push_back("avx2");
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    names.push_back("avx512");
  }
#endif
  return names;
}

// Python runs signal handlers on its main thread alone, so no other thread need take the GIL.
unsigned long main_thread;

void run_pythons_signal_handlers() {
  if (PyThread_get_thread_ident() != main_thread) return;
  const pybind11::gil_scoped_acquire locked;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

// Adds the kernels that exist only for the CPU. On a GPU, plain torch does their work.
template <class T>
void bind_cpu_kernels(pybind11::module_ module) {
  const pybind11::call_guard<pybind11::gil_scoped_release> unlocked;
  bind_kernels<T>(module);
  module.def("vmd_sweeps_backward", vmd_sweeps_backward<T>, unlocked);
  module.def("cosine_fold", cosine_fold<T>, unlocked);
  module.def("cosine_turn", cosine_turn<T>, unlocked);
  module.def("cosine_unturn", cosine_unturn<T>, unlocked);
  module.def("cosine_unfold", cosine_unfold<T>, unlocked);
  module.def("causal_conv", causal_conv<T>, unlocked);
  module.def("causal_conv_backward", causal_conv_backward<T>, unlocked);
  module.def("gru_steps", gru_steps<T>, unlocked);
  module.def("gru_steps_backward", gru_steps_backward<T>, unlocked);
}

void bind_dense_kernels(pybind11::module_ module) {
  const pybind11::call_guard<pybind11::gil_scoped_release> unlocked;
  module.def("matrix_product", matrix_product, unlocked);
  module.def("full_convolution", full_convolution, unlocked);
  module.def("depthwise_convolution", depthwise_convolution, unlocked);
  module.def("depthwise_convolution_backward", depthwise_convolution_backward, unlocked);
  module.def("apply_gates", apply_gates, unlocked);
  module.def("apply_gates_backward", apply_gates_backward, unlocked);
  module.def("transposing_copy", transposing_copy, unlocked);
}

}  // namespace

PYBIND11_MODULE(PIPEOPS_MODULE, module) {
  const auto threading = pybind11::module_::import("threading");
  main_thread = threading.attr("main_thread")().attr("ident").cast<unsigned long>();
  run_signal_handlers = run_pythons_signal_handlers;
  module.def("end_idle_threads", [] { omp_pause_resource_all(omp_pause_soft); });
  module.def("instruction_sets", instruction_sets);
  module.def("advise_huge_pages", advise_huge_pages);
  module.attr("vector_bytes") = PIPEOPS_VECTOR_BYTES;
  bind_cpu_kernels<float>(module.def_submodule("float32"));
  bind_dense_kernels(module.attr("float32"));
  bind_cpu_kernels<double>(module.def_submodule("float64"));
  module.def_submodule("bfloat16")
      .def("deform_sample", deform_sample<BFloat16>,
           pybind11::call_guard<pybind11::gil_scoped_release>());
}

}  // namespace pipeops

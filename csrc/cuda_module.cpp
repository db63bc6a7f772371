// The CUDA extension. Python checks shapes, allocates the outputs and passes its current stream.
#include <pybind11/functional.h>

#include "bindings.h"

template <>
struct pybind11::detail::type_caster<pipeops::Stream> : pipeops::StructCaster<pipeops::Stream> {};

namespace pipeops {

void probe(Executor stream);

PYBIND11_MODULE(_cuda, module) {
  module.attr("device_type") = PIPEOPS_DEVICE;
  module.def("probe", probe);
  bind_kernels<float>(module.def_submodule("float32"));
  bind_kernels<double>(module.def_submodule("float64"));
}

}  // namespace pipeops

// The kernels' argument structs, as Python passes them.
#pragma once

#include "common/struct_caster.h"
#include "common/tensor_caster.h"
#include "cwt/bank.h"
#include "deform/deform.h"
#include "scan/scan.h"
#include "vmd/vmd.h"

#define PIPEOPS_FROM_TUPLE(Struct)                         \
  template <class T>                                       \
  struct pybind11::detail::type_caster<pipeops::Struct<T>> \
      : pipeops::StructCaster<pipeops::Struct<T>> {}

PIPEOPS_FROM_TUPLE(Bank);
PIPEOPS_FROM_TUPLE(Sampling);
PIPEOPS_FROM_TUPLE(Scan);
PIPEOPS_FROM_TUPLE(ScanGradients);
PIPEOPS_FROM_TUPLE(Sweeps);

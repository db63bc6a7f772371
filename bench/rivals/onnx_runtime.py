"""Runs a torch module in ONNX Runtime."""

import io
import warnings

import torch

from harness.timing import NEW_THREADS_SECONDS, warm_up


def _transposed(graph, tensor):
    """Converts `Tensor.mT`, which the tracing exporter does not know."""
    *leading, rows, columns = range(tensor.type().dim())
    return graph.op("Transpose", tensor, perm_i=[*leading, columns, rows])


def _exported(module, inputs):
    """The tracing exporter takes a second, where the newer one takes a minute over a GRU."""
    model = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.register_custom_op_symbolic("aten::mT", _transposed, 9)
        # A transformer layer's fused path, which runs only without gradients, cannot be exported.
        with torch.enable_grad():
            torch.onnx.export(module.eval(), inputs, model, dynamo=False, opset_version=20)
    return model.getvalue()


def session_of(module, *inputs, shares_cores=False):
    """Returns a function that maps tensors shaped like `inputs` to the module's first output.

    With `shares_cores`, its threads stop spinning when a run ends, so that another runtime's
    threads can have the cores.
    """
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    if shares_cores:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    model = _exported(module, inputs)
    session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    names = [argument.name for argument in session.get_inputs()]

    def run(*tensors):
        arrays = {name: tensor.numpy() for name, tensor in zip(names, tensors, strict=True)}
        return torch.from_numpy(session.run(None, arrays)[0])

    warm_up(lambda: run(*inputs), NEW_THREADS_SECONDS)
    return run

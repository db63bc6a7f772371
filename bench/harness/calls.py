"""Binds a function to its inputs, as a call that can be timed."""

import torch


def bound(function, *inputs, parameters=()):
    """Returns a call of no arguments that gives `function`'s output.

    If an input requires a gradient, the call runs backward as well, to those inputs and to
    `parameters`, and gives the inputs' gradients after the output. The loss is half the output's
    squared norm, so the output is its own gradient and every side gets the same one.
    """
    leaves = [tensor for tensor in inputs if tensor.requires_grad]
    differentiated = [*leaves, *parameters]

    def forward():
        with torch.no_grad():
            return function(*inputs)

    def forward_and_backward():
        output = function(*inputs)
        gradients = torch.autograd.grad(output, differentiated, output.detach())
        return output, *gradients[: len(leaves)]

    return forward_and_backward if leaves else forward

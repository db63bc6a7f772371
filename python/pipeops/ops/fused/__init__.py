"""CPU kernels that stand in for a few lines of torch in a layer. They are not custom ops.

Only a plain eager call takes them. A GPU, a compiler, autocast or a second derivative gets torch.
"""

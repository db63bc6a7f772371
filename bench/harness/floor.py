"""The arithmetic that each operator cannot avoid, by the method that it uses."""


def transform_flops(points):
    """An FFT takes 5 log2(n) flops a point, and overlap-save needs n near 4,096."""
    return 60 * points


def scalogram_flops(samples, cycles_a_sample):
    """Power needs about 3.2 points a cycle."""
    return transform_flops(samples * sum(min(1, 3.2 * cycles) for cycles in cycles_a_sample))


def sweep_flops(bins, modes, sweeps):
    return 14 * bins * modes * sweeps

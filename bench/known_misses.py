"""The rows that are under their targets for a known cause.

A key is a row's name. For a target against a named rival, it is "ROW, against RIVAL". A value is
`KnownMiss(least, cause)`: the row fails under that least ratio, and `publish.py` puts the cause, a
whole sentence, in docs/speed.md. A least ratio is about two thirds of what the machine of those
tables measures.
"""

from harness.verdict import KnownMiss

_FRESH_PAGES = "Clearing the output's fresh pages takes 30% of our time."
_FFTS = "Our time goes to the filters' short FFTs and their power, already at the lowest rate."
_SCAN = (
    "The inner loop takes about four cycles for a vector of states, near the arithmetic's limit."
)
_SCAN_BACKWARD = "Backward computes the states again, so that it need not keep them."
_PRODUCTS = "The three matrix products take over half of our time, near the arithmetic's limit."
_L2_CACHE = "Each step reads all of the weights, as fast as the L2 cache delivers them."
_PYTHON = "For half of our time, one core runs the Python and the small operations between layers."
_MANY_LAYERS = (
    "Calling over 100 small layers from Python takes longer than ONNX Runtime's whole run."
)
_WEIGHTS = "Each call reads and packs all 45 MB of the ResNet's weights, for one small picture."
_SAME_SWEEPS = "Both sides run the same sweeps, near the arithmetic's limit."
_TRANSFORMS = "The cosine transforms outweigh the sweeps, and torch plans its FFTs at each call."
_SMALL_STEPS = (
    "A step is many hundreds of small operations, and one core runs those between kernels."
)

_DCN = "nn.DCNv4(64, 64, 3, 1, 1), 5 x 64 x 9,001"
_SCANS = (
    "selective_scan, 3 x 96 x 3,901, N 16",
    "selective_scan, 4 x 128 x 2,503, N 16, channels last",
)

KNOWN_MISSES = {
    "cwt, 1 x 61,440 x 96": KnownMiss(1.8, _FRESH_PAGES),
    "cwt, 1 x 56,003 x 112": KnownMiss(1.8, _FRESH_PAGES),
    "scalogram, 1 x 61,440 x 96, to 160": KnownMiss(14, _FFTS),
    "scalogram, 1 x 56,003 x 112, to 200": KnownMiss(14, _FFTS),
    "deform_sample1d, 3 x 48 x 5,003, G 4, K 3, float64, channels last, one thread": KnownMiss(
        0.5, "A group of channels that does not fill whole SIMD vectors is copied in and out."
    ),
    **{row: KnownMiss(1.1, _SCAN) for row in _SCANS},
    **{f"{row}, against JAX": KnownMiss(6, _SCAN) for row in _SCANS},
    **{f"{row}, with backward, against JAX": KnownMiss(11, _SCAN_BACKWARD) for row in _SCANS},
    "vmd, 2 x 500,000, K 3, 20 sweeps": KnownMiss(0.6, _TRANSFORMS),
    "vmd, 1 x 2,003, K 32, 50 sweeps, one thread": KnownMiss(0.6, _TRANSFORMS),
    "nn.GRU(192, 320, 2), 301 x 1 x 192": KnownMiss(1.05, _L2_CACHE),
    "nn.GRU(256, 256, 2), 375 x 1 x 256": KnownMiss(1.05, _L2_CACHE),
    "cnn-gru, paper size, 1 x 1 x 48,000": KnownMiss(2.2, _PYTHON),
    "cnn-mamba, paper size, 1 x 6 x 5,000": KnownMiss(1.2, _PYTHON),
    "cnn-mamba, train size, 1 x 3 x 3,000": KnownMiss(0.27, _MANY_LAYERS),
    "cnn-mamba, train size, 32 x 3 x 3,000": KnownMiss(0.9, _PYTHON),
    "sg-lvit, train size, 1 x 3 x 3,000": KnownMiss(0.9, _WEIGHTS),
    "compat.pywt.cwt, 48,000 x 128, cmor1.5-1.0, float64, against PyWavelets": KnownMiss(
        9, "It is bound by its FFTs, and by the fresh pages of its 98 MB of output."
    ),
    "pipeops train, cnn-gru on cwru, 40 epochs": KnownMiss(1.1, _SMALL_STEPS),
    "pipeops train, cnn-mamba on cwru, 20 epochs": KnownMiss(1.1, _SMALL_STEPS),
    # These are so near their targets that they fall on either side.
    "deform_sample1d, 8 x 64 x 6,000, G 4, K 3, channels last": KnownMiss(
        1.1, "Both sides are bound by memory."
    ),
    **{f"{row}, with backward": KnownMiss(1.6, _SCAN_BACKWARD) for row in _SCANS},
    "selective_scan, 1,024 x 16 x 100, N 4": KnownMiss(
        0.7, "With four states, transposing the inputs takes as long as the scan."
    ),
    "vmd, 8 x 5,200, K 9, 200 sweeps, float64": KnownMiss(0.8, _SAME_SWEEPS),
    "vmd, 2 x 5,200, K 9, 499 sweeps, float64": KnownMiss(0.8, _SAME_SWEEPS),
    "vmd, 6 x 4,410, K 12, 200 sweeps, float64": KnownMiss(0.8, _SAME_SWEEPS),
    "vmd, 2,048 x 101, K 3, 30 sweeps": KnownMiss(0.8, _TRANSFORMS),
    _DCN: KnownMiss(1.3, _PRODUCTS),
    f"{_DCN}, channels last": KnownMiss(1.4, _PRODUCTS),
    f"{_DCN}, with backward": KnownMiss(2.3, "Its tensors are more than the allocator keeps."),
    "vmd-rf, train size, 40 x 3 x 3,000, a fit": KnownMiss(0.7, _SAME_SWEEPS),
    "pipeops train, sg-lvit on cwru, 12 epochs": KnownMiss(
        1.5, "Most of its time goes to products that run near the arithmetic's limit."
    ),
}

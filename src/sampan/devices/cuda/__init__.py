"""NVIDIA GPUs, through CuPy's bindings to CUDA and NVRTC, and cuBLAS."""

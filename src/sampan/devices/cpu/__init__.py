"""The CPU: the kernel language lowered to vector LLVM IR, and a pool of threads."""

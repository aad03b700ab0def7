"""The kernel language's lowering to C, which every accelerator compiles."""

"""The graph: capture, rewrites, fusion and memory planning. It knows no device."""

"""The kernel language, and each op's kernel, written once in it."""

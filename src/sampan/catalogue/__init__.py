"""Every op, and how it runs in each dtype. `sampan ops` prints it, and a test walks it."""

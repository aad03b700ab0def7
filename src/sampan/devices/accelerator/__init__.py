"""Any device with memory of its own: all of it but the few calls that its `Driver` makes."""

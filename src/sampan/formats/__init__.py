"""Bytes to and from programs and tensors. Paddle's op and attribute names stop here."""

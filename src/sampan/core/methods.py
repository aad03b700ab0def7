"""The base that `ops` attaches Tensor's methods to. `make stubs` types them in `methods.pyi`."""


class TensorMethods:
    __slots__ = ()

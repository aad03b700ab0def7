"""Modules that programs import from Paddle, and the module of ours that has their names."""

PADDLE_VERSION = "3.3.1"


def _parts(package: str, names: str, home: str | None = None) -> dict[str, str]:
    return {f"sampan.{package}.{name}": f"sampan{home or f'.{package}'}" for name in names.split()}


_TENSOR = "attribute creation linalg logic manipulation math ops random search stat"
_LAYERS = (
    "activation common container conv distance layers loss norm pooling rnn transformer vision"
)
_FUNCTIONS = "activation common conv distance extension input loss norm pooling vision"
_INITIALIZERS = "assign constant initializer kaiming normal orthogonal uniform xavier"
_OPTIMIZERS = "adadelta adagrad adamax adamw lamb momentum rmsprop sgd"

FORWARDED = {
    "sampan.tensor": "sampan",
    "sampan.cuda": "sampan.device.cuda",
    "sampan.nn.loss": "sampan.nn",
    "sampan.nn.modules": "sampan.nn",
    **{f"sampan.tensor.{name}": "sampan" for name in _TENSOR.split()},
    **_parts("nn.layer", _LAYERS, ".nn"),
    **_parts("nn.functional", _FUNCTIONS),
    **_parts("nn.initializer", _INITIALIZERS),
    **_parts("optimizer", _OPTIMIZERS),
    **_parts("io", "dataloader reader"),
    **_parts("io.dataloader", "batch_sampler collate dataset sampler worker", ".io"),
    **_parts("amp", "grad_scaler"),
    **_parts("autograd", "py_layer"),
    **_parts("distributed", "parallel"),
    **_parts("base", "core dygraph framework param_attr", ".framework"),
    **_parts("base.dygraph", "base", ".framework"),
    **_parts("framework", "core io random"),
    "sampan.hapi.callbacks": "sampan.callbacks",
}

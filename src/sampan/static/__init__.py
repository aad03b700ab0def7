"""Programs, for inference: loaded from a model's files, or built from `data`."""

from sampan.core.public import publish
from sampan.jit.input_spec import InputSpec

__all__ = ["InputSpec"]

_PROGRAMS = ("Program", "Variable", "data", "gradients", "program_guard", "name_scope")
_DEFAULTS = ("default_main_program", "default_startup_program")
_EXECUTION = (
    "BuildStrategy",
    "CompiledProgram",
    "Executor",
    "Scope",
    "cpu_places",
    "global_scope",
    "scope_guard",
)
publish(
    globals(),
    dict.fromkeys([*_PROGRAMS, *_DEFAULTS], "sampan.static.programs")
    | dict.fromkeys(_EXECUTION, "sampan.static.executor")
    | dict.fromkeys(["load_inference_model", "save_inference_model"], "sampan.static.files")
    | {"accuracy": "sampan.metric.metrics", "create_parameter": "sampan.nn.parameters"}
    | {"auc": "sampan.static.metrics", "nn": "sampan.static.nn"},
)

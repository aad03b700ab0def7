"""Names for parameters, exchange of tensors, and a check of the installation."""

from sampan.core.public import publish

publish(
    globals(),
    {name: f"sampan.utils.{name}" for name in ("dlpack", "unique_name")}
    | dict.fromkeys(["deprecated", "require_version", "try_import"], "sampan.utils.requirements")
    | {"run_check": "sampan.utils.installation"},
)

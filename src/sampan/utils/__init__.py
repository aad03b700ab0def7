"""Names for parameters, exchange of tensors, and a check of the installation."""

from sampan.core.public import publish

publish(globals(), {"unique_name": "sampan.utils.unique_name"})

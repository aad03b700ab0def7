"""Fused parts of networks."""

from sampan.core.public import publish

publish(globals(), {"functional": "sampan.incubate.nn.functional"})

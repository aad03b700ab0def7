"""Paddle's high-level API."""

from sampan.core.public import publish

publish(
    globals(),
    {
        "Model": "sampan.hapi.model",
        "callbacks": "sampan.callbacks",
        "summary": "sampan.hapi.summaries",
    },
)

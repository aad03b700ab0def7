"""What Paddle has not yet moved to its stable modules."""

from sampan.core.public import publish

publish(globals(), {"nn": "sampan.incubate.nn"})

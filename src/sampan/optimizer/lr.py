"""Learning-rate schedules."""

from sampan.core.public import publish
from sampan.optimizer.cycles import *
from sampan.optimizer.decays import *
from sampan.optimizer.plateau import ReduceOnPlateau as ReduceOnPlateau
from sampan.optimizer.scheduler import LRScheduler as LRScheduler

publish(globals())

"""Paddle Inference's API: a `Config` names a model, and a `Predictor` runs it."""

from sampan.core.public import publish
from sampan.inference.config import Config, PlaceType, PrecisionType
from sampan.inference.handles import DataType, Tensor, get_num_bytes_of_data_type
from sampan.inference.predictor import Predictor, PredictorPool, create_predictor, get_version

__all__ = ["Config", "DataType", "PlaceType", "PrecisionType", "Predictor", "PredictorPool"]
__all__ += ["Tensor", "create_predictor", "get_num_bytes_of_data_type", "get_version"]

publish(globals())

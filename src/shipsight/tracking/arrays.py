"""An array that is stored as JSON, so that tracks outlast a kill."""

from typing import Annotated

import numpy as np
from pydantic import PlainSerializer, PlainValidator

Vector = Annotated[
    np.ndarray, PlainValidator(lambda values: np.array(values, float)), PlainSerializer(np.ndarray.tolist)
]

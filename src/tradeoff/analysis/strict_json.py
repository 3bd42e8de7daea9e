"""Serialize NumPy values, dataclasses and non-finite numbers (as null) to strict JSON."""

import numpy as np
import pydantic_core


def to_json(value: object) -> str:
    return pydantic_core.to_json(value, inf_nan_mode="null", fallback=_convert_numpy).decode()


def _convert_numpy(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is not JSON serializable")

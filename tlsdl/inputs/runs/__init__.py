"""One run, in any format: what its header says, and its frames in a space's columns."""

from typing import Any

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from tlsdl.errors import InputError
from tlsdl.inputs.runs.base import ArrayRun, Run
from tlsdl.inputs.runs.parcels import ParcelRun, is_parcels
from tlsdl.inputs.runs.surfaces import CiftiRun, GiftiRun
from tlsdl.inputs.runs.volumes import VolumeRun, is_single_volume

__all__ = [
    "ArrayRun",
    "CiftiRun",
    "GiftiRun",
    "ParcelRun",
    "Run",
    "VolumeRun",
    "is_parcels",
    "is_single_volume",
    "run_from",
]


def run_from(source: Any, loaded: Any, label: str) -> Run:
    """The run in one file, image or array, which `images.load` has opened as `loaded`."""
    if isinstance(loaded, nib.Cifti2Image):
        return CiftiRun(loaded, label)
    if is_single_volume(loaded):
        raise InputError(
            f"{label} is a 3-D image, not a time series. Give a 4-D image, or a list of a run's 3-D files."
        )
    if isinstance(loaded, SpatialImage):
        return VolumeRun([loaded], label)
    if not hasattr(loaded, "__array__"):
        raise InputError(f"{label} is a {type(loaded).__name__}. Give a path, an image or an array of frames × voxels.")
    if isinstance(loaded, np.ma.MaskedArray):
        loaded = np.where(np.ma.getmaskarray(loaded), np.nan, loaded.data)
    return ArrayRun(source, np.asarray(loaded), label)

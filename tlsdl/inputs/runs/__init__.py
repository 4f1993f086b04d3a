"""One run, in any format: what its header says, and its frames in a space's columns."""

from tlsdl.inputs.runs.base import ArrayRun, Run
from tlsdl.inputs.runs.parcels import ParcelRun
from tlsdl.inputs.runs.surfaces import CiftiRun, GiftiRun
from tlsdl.inputs.runs.volumes import VolumeRun

__all__ = ["ArrayRun", "CiftiRun", "GiftiRun", "ParcelRun", "Run", "VolumeRun"]

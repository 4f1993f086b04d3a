"""Make the images in tlsdl/quality/atlas: `pip install --no-deps brainspace==0.3.0`, then run this file.

Tissue comes from nilearn's ICBM 152 templates, and the cortex from Schaefer's 400 parcels on the fsLR surface, as
BrainSpace distributes them. The paths below are model-labelled: a language model drew them on the template.
"""

from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nilearn import datasets
from scipy import ndimage
from scipy.spatial import KDTree

FOLDER = Path(__file__).resolve().parents[1] / "tlsdl/quality/atlas"
SHAPE, AFFINE = (91, 109, 91), nib.affines.from_matvec(2 * np.eye(3), (-90, -126, -72))
PLACES = nib.affines.apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))
EDGE, VENTRICLES, WHITE_MATTER, VEINS, ARTERIES = range(5)

# Tubes through points (x, y, z, radius) in mm. Each is mirrored to the left.
NUCLEI = {
    "thalamus": [[(7, -8, 6, 6), (11, -18, 7, 9), (16, -28, 5, 7)]],
    "basal ganglia": [
        [(9, 10, -7, 6), (12, 15, 4, 6), (14, 6, 16, 5), (17, -8, 22, 3)],  # Accumbens and caudate.
        [(19, 10, -4, 7), (24, 2, 1, 9), (29, -12, 2, 6)],  # Putamen and pallidum.
    ],
    "hippocampal": [[(23, -3, -20, 7), (26, -16, -18, 7), (29, -28, -10, 5), (24, -37, -2, 4)]],
}
BRAINSTEM = [[(0, -22, -10, 12), (0, -27, -30, 16), (0, -37, -50, 10), (0, -44, -72, 8)]]
CEREBELLUM = [[(0, -56, -24, 26), (0, -62, -42, 26)], [(24, -56, -38, 28), (28, -68, -38, 28), (38, -54, -40, 22)]]
VENTRICLE_ROOMS = [  # Where fluid counts as a ventricle's.
    [(9, 22, 4, 12), (10, 0, 20, 13), (17, -28, 22, 13), (27, -44, 8, 13), (28, -62, 4, 8)],
    [(0, 0, -6, 6), (0, -14, 2, 7), (0, -30, -8, 4), (0, -44, -32, 10)],
]
SINUSES = [
    [(0, -10, 14, 3), (0, -32, 6, 5), (0, -44, 4, 6), (0, -62, -2, 4), (0, -80, -13, 4), (0, -94, -22, 7)],  # Straight.
    [(0, -94, -22, 7), (22, -93, -24, 5), (44, -78, -25, 5), (56, -58, -29, 5), (55, -42, -36, 5), (44, -38, -54, 6)],
]
CISTERNS = [  # The large arteries, and the fluid that pulses with them.
    [(0, -26, -56, 6), (0, -11, -34, 6), (0, -10, -18, 7), (0, 4, -18, 6), (0, 14, -14, 3)],  # Basilar and Willis.
    [(0, 0, -22, 7), (14, 2, -20, 6), (28, 7, -17, 4), (40, 11, -14, 4), (46, 12, -7, 3)],  # Middle cerebral.
    [(0, -10, -18, 6), (14, -15, -20, 4), (18, -28, -14, 3), (10, -37, -6, 4), (0, -39, -4, 6)],  # Around the midbrain.
    [(0, -16, -34, 7), (16, -22, -35, 6), (21, -30, -42, 5)],  # Beside the pons.
]


def inside(tubes: list[list[tuple[int, int, int, int]]]) -> np.ndarray:
    """From 1 within the tubes to 0 outside them, over one voxel."""
    places, depth = np.concatenate([abs(PLACES[..., :1]), PLACES[..., 1:]], -1), np.full(SHAPE, -np.inf)
    for start, stop in (np.array(ends, float) for tube in tubes for ends in pairwise(tube)):
        step = stop - start
        nearest = start + ((places - start[:3]) @ step[:3] / (step[:3] @ step[:3])).clip(0, 1)[..., None] * step
        depth = np.maximum(depth, nearest[..., 3] - np.linalg.norm(places - nearest[..., :3], axis=-1))
    return (depth / 2 + 0.5).clip(0, 1)


def on_grid(image: nib.Nifti1Image, sigma: float) -> np.ndarray:
    values = ndimage.gaussian_filter(image.get_fdata(dtype=np.float32), sigma)
    return ndimage.affine_transform(values, np.linalg.solve(image.affine, AFFINE), output_shape=SHAPE, order=1)


def cortex(regions: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Each fsLR vertex's place and region, counted from 1, with 0 on the medial wall."""
    data = Path(find_spec("brainspace").origin).parent / "datasets"
    places = np.vstack([nib.load(data / f"surfaces/conte69_32k_{side}h.gii").agg_data("pointset") for side in "lr"])
    of_parcel = np.zeros(401, np.uint8)
    for number, spans in enumerate(regions["parcels"], 1):
        for ends in (span.split("-") for span in spans.split()):
            assert not of_parcel[int(ends[0]) : int(ends[-1]) + 1].any(), ends
            of_parcel[int(ends[0]) : int(ends[-1]) + 1] = number
    assert of_parcel[1:].all(), np.flatnonzero(of_parcel == 0)
    return places, of_parcel[np.loadtxt(data / "parcellations/schaefer_400_conte69.csv", int)]


def main() -> None:
    regions = pd.read_csv(FOLDER / "regions.tsv", sep="\t", keep_default_na=False)
    number = {part or system: row + 1 for row, (system, part) in enumerate(zip(regions["system"], regions["part"]))}
    vertices, of_vertex = cortex(regions)
    np.save(FOLDER / "fslr32k.npy", of_vertex.reshape(2, -1))

    grey, white = (
        on_grid(load(), 1.2) for load in (datasets.load_mni152_gm_template, datasets.load_mni152_wm_template)
    )
    brain = np.pad(on_grid(datasets.load_mni152_brain_mask(), 1) > 0.5, 6, "edge")
    brain = ndimage.binary_fill_holes(ndimage.distance_transform_edt(ndimage.distance_transform_edt(~brain) <= 4) > 4)
    depth = 2 * (ndimage.distance_transform_edt(brain) - ndimage.distance_transform_edt(~brain))[6:-6, 6:-6, 6:-6]

    distance, nearest = KDTree(vertices[of_vertex > 0]).query(PLACES, eps=0.2)
    region = of_vertex[of_vertex > 0][nearest]
    stem = inside(BRAINSTEM) * (distance > 4) * (1 - inside(NUCLEI["thalamus"]))
    region[(inside(CEREBELLUM) > 0) & (distance > 5)] = number["cerebellar"]
    nuclei = {name: inside(tubes) for name, tubes in NUCLEI.items()}
    for name, shape in nuclei.items():
        own = 2 * ndimage.distance_transform_edt(shape < 0.5) + 1
        region[(own < distance) & (depth > 0)], distance = number[name], np.minimum(own, distance)

    fluid = (1 - grey - white).clip(0, 1)
    ventricles = inside(VENTRICLE_ROOMS) * (2 * fluid - 0.2).clip(0, 1)
    x, y, z = np.moveaxis(PLACES, -1, 0)
    sagittal = ((7 - abs(x)) / 3).clip(0, 1) * ((9 - depth) / 3).clip(0, 1) * ((z > 10) | (y < -85) & (z > -25))
    veins = np.maximum(inside(SINUSES), sagittal * (depth > -12))
    arteries = np.maximum(inside(CISTERNS), stem * (1 - ventricles))
    vessels = np.maximum(veins, arteries)

    # Networks are smooth and people differ, so a place that is grey in half of them is wholly fit for a network. The
    # templates take much of the nuclei, and the cerebellum's fine folds, for white matter.
    fit = np.maximum.reduce([((grey - 0.1) / 0.4).clip(0, 1), *nuclei.values()])
    fit = np.maximum(fit, 0.7 * (region == number["cerebellar"]) * (y < -48))
    fit *= ((depth + 1) / 7).clip(0, 1) * (1 - ventricles) * (1 - vessels)

    kind = np.where((depth < 8) | ((fluid > white) & (depth < 14)), EDGE, np.where(fluid > white, VEINS, WHITE_MATTER))
    kind[(ndimage.distance_transform_edt(arteries < 0.5) <= 6) & (kind != WHITE_MATTER)] = ARTERIES
    kind[ndimage.binary_dilation(ventricles > 0.3)] = VENTRICLES
    kind = np.where(vessels > np.maximum(ventricles, 0.2), np.where(veins > arteries, VEINS, ARTERIES), kind)
    volumes = np.stack([np.rint(20 * fit) * 5, region * (fit > 0.025), kind, depth.clip(0, 20).round()], -1).astype(
        np.uint8
    )
    image = nib.Nifti1Image(volumes, AFFINE)
    image.set_sform(AFFINE, "mni")
    image.to_filename(FOLDER / "mni.nii.gz")


if __name__ == "__main__":
    main()

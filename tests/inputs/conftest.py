from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest

from tlsdl.compute.workers import Workers
from tlsdl.preprocessing.study import open_study


@pytest.fixture
def prepare():
    """`prepare(runs, **options)` opens and prepares a study, and keeps a copy of what it shelved."""

    def run(runs, work_dir=None, n_jobs=1, **options):
        with Workers(n_jobs) as workers:
            study = open_study(runs, workers=workers, **options)
            with study.prepare(workers, work_dir, K1=3) as people:
                names = "Y", "scale", "dvars", "baseline"
                caches = [{name: np.array(person.scan.cache[name]) for name in names} for person in people]
        data = [cache["Y"] * cache["scale"].astype(float) for cache in caches]
        return SimpleNamespace(study=study, space=study.space, people=people, caches=caches, data=data)

    return run


@pytest.fixture
def head():
    """A lopsided head of whole numbers on noisy air: `volumes` (x, y, z, time), `inside`, `affine` and `image`."""
    rng = np.random.default_rng(0)
    x, y, z = np.ogrid[:9, :11, :7]
    inside = ((x - 3.5) / 3) ** 2 + ((y - 5.5) / 4) ** 2 + ((z - 3) / 2.6) ** 2 < 1
    volumes = np.rint(50 + 900 * inside[..., None] + rng.normal(0, 8, (9, 11, 7, 40))).astype(np.float32)
    affine = np.array([[-2.0, 0, 0, 9], [0, 2, 0, -11], [0, 0, 3, -6], [0, 0, 0, 1]])

    def image(values=volumes, affine=affine, kind=nib.Nifti1Image, t_r=2.0, units="sec"):
        made = kind(values, affine)
        if values.ndim == 4:
            made.header.set_zooms((*made.header.get_zooms()[:3], t_r))
        if hasattr(made.header, "set_xyzt_units"):
            made.header.set_xyzt_units("mm", units)
        return made

    return SimpleNamespace(
        volumes=volumes, inside=inside, affine=affine, image=image, mask=image(inside.astype(np.uint8))
    )


@pytest.fixture
def save(tmp_path):
    def write(image, name):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        image.to_filename(tmp_path / name)
        return tmp_path / name

    return write

"""Regions' time series, large atlases, nilearn's surfaces and empty events files."""

import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

import tlsdl
from tlsdl import InputError

RNG = np.random.default_rng(0)
MAPS = RNG.random((3, 30)) ** 4
SERIES = [RNG.normal(size=(120, 3)) @ MAPS + 0.05 * RNG.normal(size=(120, 30)) for _ in range(2)]
REGIONS = [f"region {number}" for number in range(30)]


def write_parcels(path, values):
    table = pd.DataFrame(values, columns=REGIONS)
    if path.name.endswith(".ptseries.nii"):
        brain = nib.cifti2.BrainModelAxis.from_mask(np.ones(30), "CortexLeft")
        parcels = nib.cifti2.ParcelsAxis.from_brain_models([(name, brain[n : n + 1]) for n, name in enumerate(REGIONS)])
        nib.Cifti2Image(values, (nib.cifti2.SeriesAxis(0, 2, len(values)), parcels)).to_filename(path)
    elif path.suffix == ".tsv":
        table[REGIONS[:: -1 if path.stem == "bob" else 1]].to_csv(path, sep="\t", index=False)
    elif path.suffix == ".csv":
        table.rename_axis("Time").to_csv(path)
    else:
        header = "\t".join(f"{'#' * (path.suffix == '.1D')}{number}" for number in range(1, 31))
        np.savetxt(path, values, delimiter="\t", header=header, comments="")
    return path


@pytest.mark.parametrize("ending", [".tsv", ".csv", ".1D", ".txt", ".ptseries.nii"])
def test_tables_of_regions_give_what_arrays_do(tmp_path, tlsdl_command, ending):
    paths = [write_parcels(tmp_path / f"{name}{ending}", values) for name, values in zip(["ann", "bob"], SERIES)]
    assert tlsdl_command("fit", *paths, "-o", tmp_path / "out", "-k", 3, report=ending == ".tsv")[0] == 0
    result = tlsdl.load(tmp_path / "out")
    assert result.subjects.names == ["ann", "bob"] and len(result.space.regions) == 30
    np.testing.assert_allclose(result.group.maps, tlsdl.fit(SERIES, 3, mask=np.ones(30, bool)).group.maps, atol=1e-4)
    np.testing.assert_allclose(
        result.transform(paths[1]).subjects[0].raw_time_courses, result.subjects[1].raw_time_courses, atol=1e-3
    )
    clean = pd.read_csv(result.denoise(None, [0, 1, 2], tmp_path / "clean")[1], sep="\t")
    assert set(clean) == set(result.space.regions) and clean.std().max() < 0.1


def test_regions_must_be_the_same_but_may_be_empty(tmp_path):
    first, table = write_parcels(tmp_path / "ann.tsv", SERIES[0]), pd.DataFrame(SERIES[1], columns=REGIONS)
    table.assign(**{"region 4": np.nan}).to_csv(second := tmp_path / "cy.csv", index=False, na_rep="n/a")
    assert np.flatnonzero(~tlsdl.fit([first, second], 3).subjects["cy"].raw_maps.any(0)).tolist() == [4]
    table.rename(columns={"region 4": "other"}).to_csv(second, index=False)
    with pytest.raises(InputError, match="same regions"):
        tlsdl.fit([first, second], 3)


def test_an_atlas_with_more_labels_than_frames():
    labels, Y = np.arange(200) // 4 + 1, RNG.normal(size=(30, 50)).repeat(4, 1) + 0.1 * RNG.normal(size=(30, 200))
    result = tlsdl.apply(labels, [Y], standardize=False)
    means = (Y - Y.mean(0)).reshape(30, 50, 4).mean(2)
    np.testing.assert_allclose(result.subjects[0].raw_time_courses * result.subjects[0].amplitudes, means, atol=1e-4)
    assert "short-run" in [note.kind for note in result.notes]


def test_nilearns_surface_images():
    from nilearn.surface import InMemoryMesh, SurfaceImage

    faces = np.arange(13)[:, None] + np.arange(3)
    mesh = {side: InMemoryMesh(RNG.random((15, 3)), faces) for side in ("left", "right")}

    def image(values):
        return SurfaceImage(mesh, dict(zip(mesh, np.split(values.T, 2))))

    result = tlsdl.fit([image(Y) for Y in SERIES], 3, t_r=2, mask=image(np.arange(30) > 0), spatial_priors=image(MAPS))
    assert (len(result.subjects), result.space.size, len(result.space.meshes)) == (2, 29, 2)
    assert (result.priors["support"] > 0.9).all()
    assert len(tlsdl.fit(image(SERIES[0]), 3, t_r=2).subjects) == 1


@pytest.mark.parametrize("text", ["", "onset\tduration\ttrial_type\n", "onset\n", "onset\tduration\nn/a\tn/a\n"])
def test_events_files_without_events_are_no_task(study, tmp_path, tlsdl_command, text):
    raw = shutil.copytree(study, tmp_path / "raw", ignore=shutil.ignore_patterns("derivatives"))
    for path in raw.rglob("*events.tsv"):
        path.write_text(text)
    assert tlsdl_command("bids", raw, tmp_path / "out", "group", "-k", 3)[0] == 0
    assert tlsdl_command("stats", tmp_path / "out")[0] == 0
    assert tlsdl.load(tmp_path / "out").subjects[0].design is None


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("columns", [REGIONS, None, RNG.permutation(30) + 1001])
@pytest.mark.parametrize("index", [False, True])
def test_a_row_of_empty_cells_is_a_censored_frame(tmp_path, separator, columns, index):
    table = pd.DataFrame(SERIES[0], columns=columns, copy=True)
    table.iloc[[0, 50]] = np.nan
    text = table.to_csv(sep=separator, index=index)
    (path := tmp_path / "ann.txt").write_text(text.replace("\n", "\n\n") + separator * 29 + "\n")
    found, right = tlsdl.fit(path, 3), tlsdl.fit(SERIES[0], 3, mask=np.ones(30, bool), censor=[0, 50])
    pd.testing.assert_frame_equal(found.subjects[0].frames, right.subjects[0].frames, atol=1e-3)
    np.testing.assert_allclose(found.group.maps, right.group.maps, atol=1e-4)

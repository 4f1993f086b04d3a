"""However a run is stored, it reads the same; and a file that cannot be read says why."""

import gzip
import json
import subprocess
import sys

import nibabel as nib
import numpy as np
import pytest
from nibabel.testing import data_path

from tlsdl.errors import InputError
from tlsdl.inputs.subjects import open_run


def scaled_int16(head, slope):
    image = head.image(((head.volumes - 100) / slope).astype(np.int16))
    image.header.set_slope_inter(slope, 100)
    return image


def big_endian(head):
    return nib.Nifti1Image(
        values := head.volumes.astype("i2"), head.affine, head.image(values).header.as_byteswapped(">")
    )


def with_extension(head):
    image = head.image()
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"shifts the data's offset"))
    return image


STORAGE = {
    "gzip": lambda head, save: save(head.image(), "run.nii.gz"),
    "plain": lambda head, save: str(save(head.image(), "run.nii")),
    "bzip2": lambda head, save: save(head.image(), "run.nii.bz2"),
    "opened": lambda head, save: nib.load(save(head.image(), "run.nii.gz")),
    "fortran order": lambda head, save: head.image(np.asfortranarray(head.volumes)),
    "uint16": lambda head, save: save(head.image(head.volumes.astype(np.uint16)), "run.nii.gz"),
    "float64": lambda head, save: save(head.image(head.volumes.astype(float)), "run.nii.gz"),
    "scaled": lambda head, save: save(scaled_int16(head, 0.25), "run.nii.gz"),
    "negative slope": lambda head, save: save(scaled_int16(head, -0.5), "run.nii"),
    "big-endian": lambda head, save: save(big_endian(head), "run.nii.gz"),
    "extension": lambda head, save: save(with_extension(head), "run.nii.gz"),
    "NIfTI-2": lambda head, save: save(head.image(kind=nib.Nifti2Image), "run.nii.gz"),
    "hdr": lambda head, save: save(head.image(kind=nib.Nifti1Pair), "run.hdr"),
    "img": lambda head, save: save(head.image(kind=nib.Nifti1Pair), "run.img.gz"),
    "Analyze": lambda head, save: save(head.image(kind=nib.Spm2AnalyzeImage), "run.img"),
    "mgz": lambda head, save: save(head.image(kind=nib.MGHImage), "run.mgz"),
    "time fifth": lambda head, save: save(head.image(head.volumes[:, :, :, None]), "run.nii"),
    "series": lambda head, save: [save(head.image(head.volumes[..., t]), f"f{t}.nii") for t in range(40)],
    "series in memory": lambda head, save: [head.image(head.volumes[..., t]) for t in range(40)],
}


@pytest.mark.parametrize("storage", STORAGE)
def test_storage_does_not_matter(storage, head, save, prepare):
    source = STORAGE[storage](head, save)
    expected, found = prepare(head.image(), t_r=2), prepare(source, t_r=2)
    np.testing.assert_array_equal(found.space.mask, head.inside)
    np.testing.assert_allclose(found.data[0], expected.data[0], atol=1e-3)
    np.testing.assert_allclose(found.caches[0]["baseline"], np.median(head.volumes[head.inside].mean(1)), rtol=1e-5)
    np.testing.assert_array_equal(open_run(source).read(found.space), head.volumes[head.inside].T)
    out = found.space.to_image(found.data[0][:2])
    assert out.get_data_dtype() == np.float32
    np.testing.assert_allclose(out.affine, head.affine)


def test_each_file_of_a_series_has_its_own_scale(head, save, prepare):
    files = []
    for frame in range(40):
        image = head.image(head.volumes[..., frame])
        image.set_data_dtype(np.int16)
        files.append(save(image, f"f{frame:02d}.nii"))
    assert len({float(nib.load(file).dataobj.slope) for file in files}) > 1
    np.testing.assert_allclose(prepare(files, t_r=2).data[0], prepare(head.image()).data[0], atol=0.05)
    with pytest.raises(InputError, match="order of time"):
        prepare(files[::-1], t_r=2)


def test_one_slice(head, prepare):
    found = prepare(head.image(head.volumes[:, :, 3:4]))
    np.testing.assert_array_equal(found.space.mask, head.inside[:, :, 3:4])
    assert found.space.spacing == 2


def test_gzip_in_several_members(head, tmp_path, prepare):
    content = head.image().to_bytes()
    (tmp_path / "run.nii.gz").write_bytes(gzip.compress(content[:5000]) + gzip.compress(content[5000:]))
    np.testing.assert_array_equal(prepare(tmp_path / "run.nii.gz").data[0], prepare(head.image()).data[0])


@pytest.mark.parametrize("turn", [[[0, -1], [1, 1], [2, 1]], [[2, 1], [0, -1], [1, -1]]])
def test_another_orientation_is_read_right_and_written_back_as_it_was(turn, head, save, prepare, tmp_path):
    turned = save(head.image().as_reoriented(np.array(turn)), "turned.nii.gz")
    for runs in [head.image(), turned], [turned, head.image()]:
        found = prepare(runs, mask=head.mask, t_r=2)
        np.testing.assert_array_equal(found.space.mask, head.inside)
        np.testing.assert_array_equal(*found.data)
    run = open_run(turned)
    (path,) = run.write(run.read(found.space), found.space, tmp_path / "out", 2.5)
    written, original = nib.load(path), nib.load(turned)
    np.testing.assert_array_equal(written.get_fdata(), original.get_fdata() * (original.get_fdata() > 400))
    np.testing.assert_allclose(written.affine, original.affine)
    assert (written.header.get_zooms()[3], written.header.get_xyzt_units()[1]) == (2.5, "sec")


def test_affines_may_differ_by_rounding_only(head, save, prepare):
    rounded = head.affine + np.pad(np.full((3, 4), 3e-4), [(0, 1), (0, 0)])
    np.testing.assert_array_equal(*prepare([head.image(), head.image(affine=rounded)]).data)
    first = save(head.image(), "first.nii")
    for affine in (
        head.affine + np.eye(4, k=3) * 0.8,
        head.affine + np.eye(4, k=3) * 2,
        head.affine @ np.diag([1.1, 1, 1, 1]),
    ):
        with pytest.raises(InputError, match=r"second\.nii.*first\.nii.*give a mask"):
            prepare([first, save(head.image(affine=affine), "second.nii")])


def test_t_r_comes_from_the_option_then_the_sidecar_then_the_header(head, save, prepare):
    path = save(head.image(t_r=1.5), "sub-01_task-a_bold.nii.gz")
    assert prepare(path).people[0].scan.t_r == 1.5
    sidecar = path.with_name("sub-01_task-a_bold.json")
    sidecar.write_text(json.dumps({"RepetitionTime": 0.8}))
    assert prepare(path).people[0].scan.t_r == 0.8
    assert prepare(path, t_r=3).people[0].scan.t_r == 3
    sidecar.write_text(json.dumps({"RepetitionTime": 800}))
    with pytest.raises(InputError, match=r"sidecar.*800"):
        prepare(path)
    with pytest.raises(InputError, match="in seconds"):
        prepare(path, t_r=2000)


@pytest.mark.parametrize(
    ("stated", "units", "seconds"),
    [
        (720, "msec", 0.72),
        (1, "sec", 1),
        (2, None, 2),
        (0, "sec", None),
        (2000, "sec", None),
        (1, None, None),
        (2, "hz", None),
    ],
)
def test_only_a_credible_header_gives_t_r(stated, units, seconds, head, prepare):
    image = head.image(t_r=stated, units=units)
    if seconds is None:
        with pytest.raises(InputError, match=r"repetition time.*Give t_r"):
            prepare(image)
    assert prepare(image, high_pass=None, low_pass_fwhm=None).people[0].scan.t_r == seconds


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz"])
@pytest.mark.parametrize("share", [0, 0.002, 0.5, 0.999])
def test_a_truncated_file_is_refused_before_any_is_read(name, share, head, save):
    path = save(head.image(), name)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cut\.nii.*truncated"):
        open_run(path)


def test_a_corrupted_file_fails_its_checksum(head, tmp_path, prepare):
    content = bytearray(gzip.compress(head.image().to_bytes(), compresslevel=0))
    content[len(content) - 2000] ^= 1
    (tmp_path / "flipped.nii.gz").write_bytes(content)
    with pytest.raises(InputError, match=r"flipped\.nii\.gz.*damaged"):
        prepare(tmp_path / "flipped.nii.gz")


def test_what_is_not_a_run(head, save, prepare, tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    pair = save(head.image(kind=nib.Nifti1Pair), "pair.hdr")
    cases = {
        "3-D image": [save(head.mask, "anat.nii")],
        "is a 3-D image": [save(head.mask, "sub-01_map.nii"), save(head.mask, "sub-02_map.nii")],
        "does not exist": [tmp_path / "absent.nii.gz"],
        "not an image": [tmp_path / "notes.txt"],
        "is a folder": tmp_path,
        "list of runs is empty": [],
        r"runs\[1\] is empty": [[head.image()], []],
        "real numbers": head.image(head.volumes.astype(np.complex64)),
        "x, y, z and time": head.image(head.volumes.reshape(9, 11, 7, 20, 2)),
        "listed twice": [pair, pair.with_suffix(".img")],
        "NoneType": [None],
        "same form": [head.image(), np.ones((40, 693))],
    }
    for message, runs in cases.items():
        with pytest.raises(InputError, match=message):
            prepare(runs, t_r=2)


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and sparse files")
def test_absurd_headers_are_refused_under_a_memory_cap(head, tmp_path):
    header = head.image().header
    header["vox_offset"] = 352
    for name, shape, length in [
        ("lies.nii", (30000, 30000, 30000, 100), 0),
        ("wide.nii", (1000, 1000, 1000, 3), 12 * 10**9),
        ("long.nii", (100, 100, 100, 3000), 12 * 10**9),
    ]:
        header.set_data_shape(shape)
        with open(tmp_path / name, "wb") as file:
            header.write_to(file)
            file.truncate(length + 352)
    (tmp_path / "lies.nii.gz").write_bytes(gzip.compress((tmp_path / "lies.nii").read_bytes()))
    script = """
import resource, sys
import numpy as np
from tlsdl.errors import InputError
from tlsdl.preprocessing.study import open_study
from tlsdl.compute.workers import Workers
resource.setrlimit(resource.RLIMIT_AS, (4 * 10**9,) * 2)
for path in sys.argv[1:]:
    try:
        with Workers(1) as workers, open_study(path, mask=np.ones((100,) * 3), workers=workers).prepare(workers):
            pass
    except InputError as error:
        print(error)
"""
    files = sorted(tmp_path.iterdir())
    done = subprocess.run([sys.executable, "-c", script, *files], capture_output=True, text=True, check=True)
    for file in files:
        file.unlink()
    lies, lies_gzipped, long, wide = done.stdout.splitlines()
    assert "10,800,000.0 GB" in lies and "10,800,000.0 GB" in lies_gzipped
    assert "needs 12." in long and "may use 4.0 GB" in long
    assert "wide.nii" in wide and "GB of memory" in wide


def test_volume_timing_counts_only_if_it_is_even(head, save, prepare):
    path, times = save(head.image(t_r=1.5), "sub-01_task-a_bold.nii.gz"), 2 + 7.0 * np.arange(40)
    sidecar = path.with_name("sub-01_task-a_bold.json")
    sidecar.write_text(json.dumps({"VolumeTiming": times.tolist()}))
    person = prepare(path, events={"tone": np.array([[30, 20, 1]])}).people[0]
    assert (person.scan.t_r, person.events["onset"][0]) == (7, 28)
    sidecar.write_text(json.dumps({"VolumeTiming": (times + np.arange(40) % 2).tolist()}))
    with pytest.raises(InputError, match="not evenly spaced"):
        prepare(path)


@pytest.mark.parametrize(("units", "size"), [("meter", 1e-3), ("micron", 1e3), ("meter", 1), ("micron", 1)])
def test_space_is_in_mm_whatever_the_headers_units(units, size, head, prepare):
    image = head.image(affine=np.diag([size] * 3 + [1]) @ head.affine)
    image.header.set_xyzt_units(units, "sec")
    found, plain = (prepare(run, mask=head.mask, smoothing_fwhm=5) for run in (image, head.image()))
    np.testing.assert_allclose(found.space.affine, head.affine)
    np.testing.assert_allclose(found.data[0], plain.data[0], atol=1e-4)


def test_both_files_of_each_pair_would_double_a_series(head, save, prepare, tmp_path):
    for frame in range(20):
        save(head.image(head.volumes[..., frame], kind=nib.AnalyzeImage), f"f{frame:02}.img")
    assert "which side is left" in prepare([sorted(tmp_path.glob("*.img"))], t_r=2).study.notes[0]
    with pytest.raises(InputError, match="listed twice"):
        prepare([sorted(tmp_path.glob("f*"))], t_r=2)


def test_a_header_of_one_second_is_doubted(head, prepare):
    assert "says 1 s" in prepare(head.image(t_r=1)).study.notes[0]
    assert not prepare(head.image(t_r=1), t_r=1).study.notes


def test_nibabels_afni_and_minc_samples():
    assert open_run(data_path / "example4d+orig.HEAD").header_t_r == 3
    with pytest.raises(InputError, match="MINC"):
        open_run(data_path / "minc1_4d.mnc")

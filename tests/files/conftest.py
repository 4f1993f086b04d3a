import json

import nibabel as nib
import numpy as np
import pandas as pd
import pytest

from tlsdl.cli import main
from tlsdl.cohort import Convergence
from tlsdl.inputs.spaces import Volume
from tlsdl.results.records import Group, Result, Subject, Subjects

AFFINE = np.diag([-3.0, 3, 3, 1])
SHAPE, FRAMES = (9, 8, 4), 70
MOTION = ["trans_x", "trans_y", "trans_z", "rot_x", "rot_y", "rot_z"]


def waves(seed, *shape):
    """Values that no library's random stream can change."""
    return (np.sin(seed + 1.7 * np.arange(np.prod(shape))) * 10.0 ** (seed % 3)).reshape(shape).astype(np.float32)


@pytest.fixture(scope="session")
def made():
    """A small result with every field filled, which does not depend on any method."""

    def make(names=("007", "NA"), seed=0, space=None):
        space = space or Volume(np.arange(12).reshape(3, 2, 2) > 1, AFFINE, 4)

        def subject(index):
            first, full = seed + 10 * index, index == 0
            frames = {"run": [0, 0, 0, 1, 1], "frame": [0, 1, 2, 0, 1], "censored": [True] + [False] * 4}
            events = {"run": [0, 1], "onset": [0.1, 1 / 3], "duration": [0.0, 2.0], "trial_type": ["01", "n/a"]}
            return Subject(
                name=names[index],
                maps=waves(first, 2, space.size),
                time_courses=waves(first + 1, 5, 2),
                raw_maps=waves(first + 2, 2, space.size),
                raw_time_courses=waves(first + 3, 5, 2),
                outliers=waves(first + 4, 5, 2) if full else None,
                frames=pd.DataFrame(frames | {"outlier": [False] * 4 + [True], "dvars": waves(first + 5, 5)}),
                present=np.array([True, full]),
                amplitudes=waves(first + 6, 2),
                residual_sd=abs(waves(first + 7, space.size)),
                residual_dof=2,
                residual_correlation=0.25 if full else None,
                t_r=0.72 if full else None,
                events=pd.DataFrame(events) if full else None,
                design=pd.DataFrame(waves(first, 5, 2).astype(float) / 3, columns=["01", "=x"]) if full else None,
            )

        maps = [waves(seed + offset, 2, space.size) for offset in (20, 21, 22)]
        components = {"name": ['=x\t"y"', "é\n'"], "variance": [0.1, 1 / 3], "stability": [np.nan, 0.9]}
        quality = {"name": list(names), "frames": 5, "outliers": 1, "variance_explained": 0.5 + seed, "warning": ""}
        priors = {"name": ["1e3"], "kind": "spatial", "component": -1, "support": 0.1, "supported": False}
        return Result(
            group=Group(maps[0], maps[1], waves(seed + 23, 5, 2), maps[2]),
            subjects=Subjects(names, subject),
            space=space,
            components=pd.DataFrame(components | {"prevalence": [1.0, 0.5], "noise": [False, True]}),
            quality=pd.DataFrame(quality),
            priors=pd.DataFrame(priors),
            settings={"method": "default", "K1": 2, "learned": {"width": 0.3}, "cleaning": {"high_pass": None}},
            convergence={"unmixing": Convergence(False, [1.0, 0.1], "Lower K1.")},
            notes=["<b>Look</b> at 007."],
        )

    return make


@pytest.fixture(scope="session")
def write_run():
    """Write a run with three blobs in a bright head, and return their time courses."""

    def write(path, seed):
        rng = np.random.default_rng(seed)
        grid = np.indices(SHAPE).reshape(3, -1).T
        blobs = np.exp(-((grid - np.array([[[2, 2, 1]], [[6, 2, 2]], [[4, 5, 1]]])) ** 2).sum(2) / 3)
        courses = rng.normal(size=(FRAMES, 3))
        head = np.pad(np.ones((7, 6, 4)), ((1, 1), (1, 1), (0, 0))).ravel()
        frames = 1000 * head + 20 * courses @ blobs + rng.normal(size=(FRAMES, len(grid)))
        path.parent.mkdir(parents=True, exist_ok=True)
        nib.Nifti1Image(frames.T.reshape(*SHAPE, FRAMES).astype(np.float32), AFFINE).to_filename(path)
        return courses

    return write


@pytest.fixture(scope="session")
def study(tmp_path_factory, write_run):
    """A raw dataset of three people, with an fMRIPrep-style derivative that holds no events."""
    raw = tmp_path_factory.mktemp("study")
    derived = raw / "derivatives/fmriprep"
    for number, label in enumerate(["01", "02", "10"]):
        scan = f"sub-{label}/func/sub-{label}_task-tap"
        write_run(raw / f"{scan}_run-01_bold.nii.gz", number)
        (raw / f"{scan}_run-01_events.tsv").write_text(f"onset\tduration\ttrial_type\n{20 + number}\t15\tleft\n")
        write_run(derived / f"{scan}_run-1_space-MNI152Lin_desc-preproc_bold.nii.gz", number)
        mask = np.pad(np.ones((7 - number, 6, 4), np.uint8), ((1, 1 + number), (1, 1), (0, 0)))
        nib.Nifti1Image(mask, AFFINE).to_filename(derived / f"{scan}_run-1_space-MNI152Lin_desc-brain_mask.nii.gz")
        columns = [*MOTION, "csf", "white_matter", "global_signal", "std_dvars", "framewise_displacement"]
        table = pd.DataFrame(np.random.default_rng(99 + number).normal(0, 0.01, (FRAMES, 11)), columns=columns)
        table["non_steady_state_outlier00"] = np.eye(FRAMES)[0]
        table.to_csv(derived / f"{scan}_run-1_desc-confounds_timeseries.tsv", sep="\t", index=False)
    for root in raw, derived:
        (root / "task-tap_bold.json").write_text(json.dumps({"RepetitionTime": 2.0}))
    return raw


@pytest.fixture
def tlsdl_command(capsys, monkeypatch):
    """Run the command line here, and return its status and output. Drawing the report is left out unless asked for."""

    def run(*words, report=False):
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as stopped:
            if not report:
                patch.setattr(Result, "report", lambda self, path: path)
            main([str(word) for word in words])
        return stopped.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def contents():
    return lambda folder: {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}

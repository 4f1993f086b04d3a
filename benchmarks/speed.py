"""Time, peak memory and accuracy on simulated whole-brain cohorts: `python -m benchmarks.speed`.

Each contender runs in a fresh process, so its time includes its imports. It needs Linux, and a quiet machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any

import nibabel as nib
import numpy as np
import pandas as pd
import psutil
import typer

from benchmarks.contenders import CONTENDERS
from simulation import simulate_volumes
from tlsdl.inputs.spaces import Volume
from tlsdl.inputs.subjects import open_run


@dataclass(frozen=True)
class Size:
    subjects: int
    frames: int
    voxel_size: float
    sources: int
    copies: int = 1  # Each file is given this many times, under other names.
    cifti_runs: int = 0  # Above 0, the files are CIFTI, and so many of them make one person.


SEED = 2000
Cohorts = Annotated[Path, typer.Option(help="Holds the simulated cohorts (up to 20 GB), which later runs reuse.")]

_HEADLINE = (
    "floor",
    "default",
    "command-line",
    "dictlearning",
    "dictlearning-jobs",
    "dictlearning-smoothed",
    "canica-smoothed",
)
_SIZES = {
    "small": (Size(8, 279, 4, 40), _HEADLINE),
    "paper": (Size(8, 279, 2, 40), tuple(CONTENDERS)),
    "tenfold": (Size(8, 279, 2, 40, copies=10), ("floor", "default")),
    "frames": (Size(8, 2790, 4, 40), ("default",)),
    "voxels": (Size(8, 279, 1.857, 40), ("default",)),
    "people": (Size(8, 279, 4, 40, copies=10), ("default",)),
    "hcp": (Size(12, 1200, 2.745, 50, cifti_runs=4), ("default",)),
    "20": (Size(20, 120, 6, 20), ("default",)),
    "200": (Size(200, 120, 6, 20), ("default", "auto")),
    "1000": (Size(1000, 120, 8, 20), ("default",)),
}


def prepare(size: Size, folder: Path, seed: int) -> Path:
    """Write the cohort, unless an earlier run has."""
    folder = folder / "-".join(
        f"{value}" for value in (size.subjects, size.frames, size.voxel_size, size.sources, seed)
    )
    if not (folder / "truth.npz").exists():
        settings = {name: value for name, value in asdict(size).items() if name not in ("copies", "cifti_runs")}
        cohort = simulate_volumes(folder, **settings, seed=seed, keep_truth=2)
        np.savez(folder / "truth.npz", group=cohort.group.maps, subjects=[truth.maps for truth in cohort.subjects])
    runs = sorted(folder.glob("sub-*.nii.gz"))
    listed = folder / f"copies-{size.copies}"
    listed.mkdir(exist_ok=True)
    for number, run in enumerate(runs * size.copies):
        if size.cifti_runs:
            person, own = divmod(number, size.cifti_runs)
            _write_cifti(run, folder / "mask.nii.gz", listed / f"sub-{person:04}_run-{own}_bold.dtseries.nii")
        elif not (link := listed / f"sub-{number:04}_bold.nii.gz").exists():
            link.hardlink_to(run)
    for run in listed.iterdir():
        run.read_bytes()  # So that the first contender does not pay for the disk on behalf of the others.
    return listed


def _write_cifti(run: Path, mask: Path, path: Path) -> None:
    """The first voxels stand for the vertices of HCP's two hemispheres."""
    if path.exists():
        return
    space = Volume(
        np.asarray(nib.Nifti1Image.from_filename(mask).dataobj) > 0, nib.Nifti1Image.from_filename(mask).affine
    )
    frames = open_run(run).read(space)
    left, right = (
        nib.cifti2.BrainModelAxis.from_surface(np.arange(count), 32492, name)
        for name, count in (("CortexLeft", 29696), ("CortexRight", 29716))
    )
    deep = nib.cifti2.BrainModelAxis.from_mask(space.mask, "Cerebellum", space.affine)[len(left) + len(right) :]
    nib.Cifti2Image(frames, (nib.cifti2.SeriesAxis(0, 0.72, len(frames)), left + right + deep)).to_filename(path)


def measure(contender: str, runs: Path, K1: int, jobs: int) -> dict[str, Any]:
    """Memory is the most that the contender's processes held together, or that its main process ever did."""
    with tempfile.TemporaryDirectory() as scratch:
        threads = {name: str(jobs) for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")}
        cold = {"NUMBA_CACHE_DIR": scratch} if contender == "first-call" else {}
        done = Path(scratch) / "done"
        command = [sys.executable, "-m", "benchmarks.contenders", contender, str(runs), str(K1), str(jobs), str(done)]
        started, peak = time.time(), 0
        with psutil.Popen(command, env=os.environ | threads | cold, stdout=subprocess.PIPE) as process:
            while process.poll() is None and not done.exists():
                try:
                    peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
                except psutil.NoSuchProcess:
                    continue
                time.sleep(0.2)
            printed = process.stdout.read()
        if process.returncode:
            raise RuntimeError(f"{contender} failed on {runs}.")
    row = json.loads(printed.splitlines()[-1])
    return {"seconds": row.pop("finished") - started, "peak MB": max(peak, row.pop("peak")) / 1e6, **row}


def main(
    sizes: Annotated[str, typer.Option(help=f"Any of {', '.join(_SIZES)}.")] = "small,paper,tenfold",
    methods: Annotated[str, typer.Option(help=f"Any of {', '.join(CONTENDERS)}; by default each size's own.")] = "",
    jobs: int = 2,
    seed: int = SEED,
    out: Cohorts = Path("results/speed"),
) -> None:
    rows = []
    for name in sizes.split(","):
        size, usual = _SIZES[name]
        runs = prepare(size, out, seed)
        measure("default", prepare(Size(2, 60, 4, 4), out, seed), 4, jobs)  # Fills Numba's cache.
        for contender in methods.split(",") if methods else usual:
            rows.append({"size": name, "method": contender, **measure(contender, runs, size.sources, jobs)})
            print(*(f"{value:.3f}" if isinstance(value, float) else value for value in rows[-1].values()), flush=True)
    table = pd.DataFrame(rows)
    ours = table[table["method"] == "default"].groupby("size")["seconds"].mean()
    table.insert(3, "× default", table["seconds"] / table["size"].map(ours))
    table.to_csv(out / "speed.csv", index=False)
    print(table.round(3).to_string(index=False, na_rep=""))


if __name__ == "__main__":
    typer.run(main)

"""Every method on real scans.

python -m benchmarks.real [--methods default dictlearning]     templates, split-half, held-out, identification, task
python -m benchmarks.real --hcp FOLDER                         the paper's analysis of HCP's motor task
python -m benchmarks.real --hcp FOLDER --simulate              the same, on a simulated study written to FOLDER
"""

import argparse
import json
import sys
import time
from functools import partial
from pathlib import Path

import tlsdl
from benchmarks.markdown import markdown
from benchmarks.real_methods import METHODS, fit
from benchmarks.real_scores import DATA, TEMPLATES, score_all

_STARTS = 3
_COLUMNS = {
    "Templates": "{templates:.3f}",
    "Split-half": "{split_half:.3f} ± {split_half_error:.3f}",
    "Held-out": "{held_out:.3f}",
    "Identified": "{identified}",
    "Task": "{task:.3f}",
    "Seconds": "{seconds:.0f}",
}


def run_scores(methods: list[str], data: Path, output: Path, splits: int, seed: int, n_jobs: int | None) -> str:
    """Score and save these methods, and tabulate them with those that were saved for the same splits."""
    for method in methods:
        print(f"Scoring {method}", file=sys.stderr)
        start = time.perf_counter()
        scores = score_all(partial(fit, method, n_jobs=n_jobs), data, splits, seed, starts=_STARTS)
        scores |= {"seconds": time.perf_counter() - start, "splits": splits, "seed": seed}
        (output / f"{method}.json").write_text(json.dumps(scores, indent=2))
    saved = {name: json.loads(path.read_text()) for name in METHODS if (path := output / f"{name}.json").exists()}
    rows = [
        [method, *(cell.format(**scores) for cell in _COLUMNS.values())]
        for method, scores in saved.items()
        if (scores["splits"], scores["seed"]) == (splits, seed)
    ]
    return markdown(["Method", *_COLUMNS], rows)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--methods", nargs="*", choices=METHODS, default=METHODS, help="none: print what is saved")
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with rest/, haxby/ and templates/")
    parser.add_argument("-o", "--output", type=Path, help="by default results/real, or results/motor")
    parser.add_argument("--splits", type=int, default=10)
    parser.add_argument("--seed", type=int, default=1000, help="of the splits, or of the simulated study")
    parser.add_argument("--jobs", type=int, help="cores for tlsdl's methods; all by default")
    motor = parser.add_argument_group("the motor task")
    motor.add_argument("--hcp", type=Path, metavar="FOLDER", help="holds SUBJECT/MNINonLinear/Results/RUN")
    motor.add_argument("--simulate", action="store_true", help="first write a simulated study into FOLDER, a new one")
    motor.add_argument("--run", default="tfMRI_MOTOR_LR")
    motor.add_argument("--subjects", type=int, default=8, help="how many of the first subjects to use")
    motor.add_argument("--templates", type=Path, help="by default FOLDER/templates.nii.gz, or else Smith's")
    motor.add_argument("-k", type=int, default=40)
    args = parser.parse_args(arguments)
    output = args.output or Path("results") / ("real" if args.hcp is None else "motor")
    if args.hcp is None and not (args.data / "rest").is_dir():
        parser.error(f"{args.data} has no rest/. Give --data; docs/benchmark-real.md says where the scans are from.")
    output.mkdir(parents=True, exist_ok=True)

    if args.hcp is None:
        table = run_scores(args.methods, args.data, output, args.splits, args.seed, args.jobs)
    else:
        from benchmarks.motor import open_motor, run_motor
        from simulation.motor import simulate_motor

        if args.simulate:
            if args.hcp.exists():
                parser.error(f"{args.hcp} exists. --simulate writes into a new folder.")
            simulate_motor(args.hcp, subjects=args.subjects, seed=args.seed)
        own = args.hcp / "templates.nii.gz"
        templates = args.templates or (own if own.exists() else args.data / TEMPLATES)
        try:
            study = open_motor(args.hcp, args.run, args.subjects, templates)
            table = run_motor(study, args.methods, args.k, output, args.jobs)
        except tlsdl.InputError as error:
            parser.error(str(error))
    (output / "table.md").write_text(table + "\n", encoding="utf-8")
    print(table)


if __name__ == "__main__":
    main()

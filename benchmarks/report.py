"""A whole-brain report's size, and its time to write and to open: `python -m benchmarks.report`."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

import tlsdl
from benchmarks.browsers import DRIVERS, start_browser
from benchmarks.speed import SEED, Cohorts, Size, prepare


def main(
    browser: Annotated[str, typer.Option(help=f"One of {', '.join(DRIVERS)}.")] = "chromium",
    out: Cohorts = Path("results/speed"),
) -> None:
    runs = prepare(Size(8, 279, 2, 40), out, SEED)
    result = tlsdl.fit(sorted(runs.glob("sub-*")), 40, mask=runs.parent / "mask.nii.gz")
    with tempfile.TemporaryDirectory() as scratch:
        loaded = tlsdl.load(result.save(Path(scratch) / "result", report=True))
        for name, each in ("a fit in memory", result), ("a saved result", loaded):
            started = time.process_time()
            page = each.report(scratch)
            print(f"From {name}: {page.stat().st_size / 1e6:.1f} MB in {time.process_time() - started:.1f} CPU seconds")
        print(*opening_times(page, browser), sep="\n")


def opening_times(page: Path, browser: str) -> list[str]:
    """From asking for a tab's address in an open browser until all of it is drawn."""
    lines = []
    with start_browser(browser) as driver:
        for tab in ("overview", "network", "subject"):
            driver.get("about:blank")
            started = time.perf_counter()
            driver.get(f"{page.as_uri()}#{tab}")
            while driver.execute_script("return !!document.querySelector('[aria-busy=true]')"):
                time.sleep(0.02)
            lines.append(f"Opening at the {tab} tab: {time.perf_counter() - started:.2f} s")
    return lines


if __name__ == "__main__":
    typer.run(main)

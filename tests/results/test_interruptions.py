"""Real processes, stopped at a chosen step."""

import os
import signal
import subprocess
import sys

import pytest

import tlsdl

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

PAUSING = """
import sys, time
from tlsdl.compute import store
from tlsdl.cli import main
from tlsdl.results import saving

def pause(*_):
    print("paused", flush=True)
    time.sleep(60)

store.MOST_BYTES_IN_MEMORY = 0
if sys.argv[1] == "fitting":
    store.Cache.__getitem__ = pause
else:
    saving._describe_dataset = pause
main(sys.argv[2:])
"""


@pytest.fixture
def refit(study, made, tmp_path):
    """The arguments of a fit into a folder that holds a result."""
    made().save(tmp_path / "out")
    runs = map(str, study.glob("sub-0*/func/*_bold.nii.gz"))
    return ["fit", *runs, "-k", "3", "-o", str(tmp_path / "out"), "--overwrite"]


@pytest.mark.parametrize(("step", "name"), [("fitting", "SIGINT"), ("saving", "SIGTERM"), ("saving", "SIGKILL")])
def test_a_stopped_fit_leaves_the_earlier_result(refit, made, tmp_path, contents, tlsdl_command, step, name):
    out, temporary, number = tmp_path / "out", tmp_path / "tmp", getattr(signal, name)
    temporary.mkdir()
    before = contents(out)
    with subprocess.Popen(
        [sys.executable, "-c", PAUSING, step, *refit],
        env=os.environ | {"TMPDIR": str(temporary)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # A background shell job ignores it.
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "paused\n"
            assert os.listdir(temporary)
            assert "Another tlsdl process is writing" in tlsdl_command(*refit)[1]
        finally:
            process.send_signal(number)
        errors = process.communicate(timeout=30)[1]
    if name == "SIGKILL":
        assert tlsdl.load(out).subjects.names == ["007", "NA"]
        made().save(out, overwrite=True)
    else:
        assert process.returncode == 128 + number
        assert errors.endswith("Stopped. Nothing was left half-written.\n")
        assert "Traceback" not in errors
        assert not os.listdir(temporary)
    assert contents(out) == before


def test_a_file_size_limit_ends_in_one_message(refit, tmp_path, contents):
    before = contents(tmp_path / "out")
    limited = ["bash", "-c", 'ulimit -f 1; exec "$@"', "-", sys.executable, "-m", "tlsdl", *refit]
    process = subprocess.run(limited, capture_output=True, text=True)
    assert process.returncode == 1
    assert process.stderr.splitlines()[-1].startswith(f"Error: Could not write to {tmp_path / 'out'} (File too large)")
    assert "Traceback" not in process.stderr
    assert contents(tmp_path / "out") == before

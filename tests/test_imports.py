import subprocess
import sys


def test_help_does_not_import_torch():
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fangyan", "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "transcribe" in run.stdout
    assert "typer" in imported and "torch" not in imported

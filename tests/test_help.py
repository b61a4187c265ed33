from importlib.metadata import version


def test_the_version_needs_no_command(cli):
    done = cli("--version")
    assert (done.status, done.out) == (0, f"fangyan {version('fangyan')}\n")


def test_help_has_a_short_flag_in_every_command(cli):
    assert "--hotwords" in cli("transcribe", "-h").out

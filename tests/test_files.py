import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from fangyan.files import staged

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs links, pipes and file modes")


def write(path, text):
    with staged(path) as temporary:
        temporary.write_text(text)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode_and_is_never_open_to_more_users(mode, tmp_path):
    (path := tmp_path / "out").write_text("old")
    path.chmod(mode)
    with staged(path) as temporary:
        temporary.write_text("new")
        assert not temporary.stat().st_mode & 0o077
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_link_is_written_through_whether_or_not_its_target_exists(tmp_path):
    (link := tmp_path / "link").symlink_to("elsewhere/target")
    for text in ("first", "second"):
        write(link, text)
        assert link.is_symlink() and (tmp_path / "elsewhere/target").read_text() == text


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor() as pool:
        heard = pool.submit(pipe.read_text)
        write(pipe, "rows")
        assert heard.result() == "rows" and pipe.is_fifo()


def test_a_failure_leaves_the_old_file_and_nothing_else(tmp_path):
    (path := tmp_path / "out").write_text("old")
    with pytest.raises(KeyError), staged(path) as temporary:
        temporary.write_text("half")
        raise KeyError
    assert path.read_text() == "old" and [*tmp_path.iterdir()] == [path]

"""What Windows, macOS and file systems without flock do, simulated on this system."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
import unicodedata
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from builder import RUN, disclosed
from probe import Probe, without_flock

from prereg_gate.execution import groups
from prereg_gate.repo import commit, filenames, snapshot
from prereg_gate.repo.git import Git
from prereg_gate.repo.locks import locked
from prereg_gate.repo.study import OutsideError, Study

COMPOSED = "caf\u00e9"
DECOMPOSED = "cafe\u0301"


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_a_lock_still_has_one_holder(tmp_path, monkeypatch, number):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(number, "No flock")))
    with locked(tmp_path / "lock", 0) as first, locked(tmp_path / "lock", 0) as second:
        assert (first, second) == (True, False)
    with locked(tmp_path / "lock", 0) as third:
        assert third


def test_without_flock_a_busy_repository_names_its_marker(lab, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", Mock(side_effect=OSError(errno.ENOSYS, "No flock")))
    monkeypatch.setattr(commit, "PATIENCE", 0)
    git = Git(Study(lab.draft().path))
    with commit.alone(git), pytest.raises(commit.BusyError) as refusal, commit.alone(git):
        pass
    assert f"delete {git.private}/write.lock.held" in refusal.value.remedy


def test_without_flock_the_marker_of_a_killed_run_is_named(frozen, tmp_path):
    site = without_flock(tmp_path)
    probe = Probe(tmp_path / "probe")
    process = frozen.start("run", "pilot", "-j1", HOOK=probe.hook(hold=[2]), **site)
    probe.wait_for(2)
    process.kill()
    process.communicate()
    probe.release()
    (marker,) = frozen.path.glob(".git/gate/spool/*/claims/*.held")
    marker.write_text(f"{process.pid}\nanother-node\n")  # where nobody can ask whether the process lives
    for command in ("run", "check"):
        assert f"delete {marker}" in frozen.gate(command, "pilot", status=4, **site)["error"]["remedy"]
    marker.unlink()
    assert disclosed(frozen.judge("pilot")) == {"retried"}


def test_on_windows_a_run_is_kept_from_ctrl_c_and_killed_with_its_children(monkeypatch):
    calls = Mock(CREATE_NEW_PROCESS_GROUP=0x200)
    process = Mock(pid=42)
    monkeypatch.setattr(groups, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(groups, "subprocess", calls)
    monkeypatch.setattr(signal, "CTRL_BREAK_EVENT", 1, raising=False)
    assert groups.options_for_own_group() == {"creationflags": 0x200}
    groups.ask_to_stop(process)
    process.send_signal.assert_called_once_with(1)
    groups.kill(process)
    program, *words = calls.run.call_args.args[0]
    assert program.endswith("taskkill.exe") and words == ["/F", "/T", "/PID", "42"]


def test_without_o_nofollow_no_link_leads_out_of_the_repository(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "private").write_text("private")
    (tmp_path / "study/link").symlink_to(tmp_path / "private")
    script = "import os, pathlib; del os.O_NOFOLLOW; from prereg_gate.repo.study import Study; "
    script += "Study(pathlib.Path()).read('link')"
    answer = subprocess.run([sys.executable, "-c", script], cwd=tmp_path / "study", capture_output=True, text=True)
    assert OutsideError.__name__ in answer.stderr


def test_a_junction_is_a_link(tmp_path, monkeypatch):
    assert not filenames.is_link(tmp_path)
    junction = SimpleNamespace(st_mode=tmp_path.stat().st_mode, st_reparse_tag=0xA0000003)
    monkeypatch.setattr(filenames, "os", SimpleNamespace(lstat=lambda _: junction))
    assert filenames.is_link(tmp_path)


def test_a_snapshot_is_inspected_alike_where_folders_cannot_be_opened(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "link").symlink_to("nowhere")
    expected = dict(snapshot._statuses_in(str(tmp_path)))
    monkeypatch.setattr(os, "supports_dir_fd", set())
    assert dict(snapshot._statuses_in(str(tmp_path))) == expected and expected.keys() == {"file", "link"}


def test_decomposed_names_are_composed_only_where_both_spellings_are_one_file(tmp_path, monkeypatch):
    (tmp_path / DECOMPOSED).mkdir()
    (tmp_path / DECOMPOSED / f"{DECOMPOSED}.py").touch()
    stored = f"{DECOMPOSED}/{DECOMPOSED}.py"
    reported = f"{COMPOSED}/{COMPOSED}.py"
    assert list(Study(tmp_path).walk(".")) == [stored]
    assert not filenames.is_respelt(tmp_path, reported, {stored})

    as_on_macos = SimpleNamespace(path=os.path, lstat=lambda path: os.lstat(unicodedata.normalize("NFD", path)))
    monkeypatch.setattr(filenames, "os", as_on_macos)
    assert list(Study(tmp_path).walk(".")) == [reported]
    assert filenames.is_respelt(tmp_path, reported, {stored})


def test_a_hard_link_under_the_other_spelling_is_a_new_file(lab):
    lab.freeze(files={f"code/{DECOMPOSED}.py": "rate = 1\n"})
    os.link(lab / f"code/{DECOMPOSED}.py", lab / f"code/{COMPOSED}.py")
    assert lab.refusal("run", "pilot", status=3) == "binding-added"


@pytest.mark.parametrize(
    ("name", "stage"), [("con", "pilot"), ("Aux.v2", "pilot"), ("a.", "pilot"), ("a", "NUL"), ("a", "com1")]
)
def test_a_draft_with_a_name_that_windows_reserves_is_refused(lab, name, stage):
    lab.draft(RUN.replace("pilot", stage), name=name)
    assert "Windows cannot have" in lab.text("freeze", name, status=2)


def test_a_draft_is_refused_just_when_a_records_path_passes_the_limit(lab):
    protocol = RUN.replace("pilot", "console" + "e" * 53)
    lab.draft(protocol, name="a" * 89)
    assert "by 1 in all" in lab.text("validate", "a" * 89, status=2)
    lab.draft(protocol, name="a" * 88).gate("validate", "a" * 88)
    plan = lab.gate("plan", f"{'a' * 88}/console{'e' * 53}")
    assert max(len(run["record"]) for run in plan["runs"]) == 180

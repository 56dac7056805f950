import time

from glyphaudit import progress


def test_quick_work_prints_nothing(capsys):
    with progress.stage("quick", 1) as stage:
        stage.advance()
    assert capsys.readouterr() == ("", "")


def test_slow_work_shows_its_stages_on_stderr(capsys, monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "LOG_REFRESH_SECONDS", 0.01)
    seen = ""
    with progress.stage("outer \x1b[2J"), progress.stage("inner", 4) as stage:
        stage.advance()
        for _ in range(3000):
            out, err = capsys.readouterr()
            seen += err
            assert not out
            if "inner 25%" in seen:
                break
            time.sleep(0.01)
    assert "outer ?[2J: inner 25%" in seen

import os

import pytest

# Tests run side by side, one on each core.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")


@pytest.fixture(autouse=True, scope="session")
def isolated_user(tmp_path_factory):
    """No test sees the real user's key, memory or ledger."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLYPHAUDIT_HOME", str(tmp_path_factory.mktemp("home")))
        for name in ("GLYPHAUDIT_KEY", "GLYPHAUDIT_LEDGER"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture
def author(tmp_path, monkeypatch):
    """A user with a key and a memory of their own, in an empty folder. The Python API acts as them too."""
    from tests.users import User

    user = User(tmp_path / "project", tmp_path / "author-home")
    monkeypatch.chdir(user.folder)
    monkeypatch.setenv("GLYPHAUDIT_HOME", str(user.home))
    return user


@pytest.fixture
def project(author):
    """The author, once dataset `digits`, contract `quick`, model `m` and samples `s` are recorded."""
    return author.with_project()

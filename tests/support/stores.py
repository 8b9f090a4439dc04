"""A test's store and input files."""

import shutil

import pytest

from zebralog import Store


def new_store(path):
    path.mkdir()
    (path / "zebra.toml").write_text('timezone = "UTC"\n')
    return Store(path)


def writing_to(folder):
    def write(content, name="input.log"):
        if isinstance(content, list):
            content = "".join(f"{line}\n" for line in content)
        file = folder / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    return write


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("ZEBRA_STORE", str(tmp_path / "store"))
    return new_store(tmp_path / "store")


@pytest.fixture
def write(tmp_path):
    return writing_to(tmp_path)


def prepared(fill):
    """Makes a fixture of `fill(store, write)`. It gives the test's `store`, as `fill` leaves one."""
    originals = []

    @pytest.fixture(name=fill.__name__)
    def copy(store, tmp_path_factory):
        if not originals:
            folder = tmp_path_factory.mktemp("prepared")
            fill(new_store(folder / "store"), writing_to(folder))
            originals.append(folder / "store")
        shutil.copytree(originals[0], store.path, dirs_exist_ok=True)
        return store

    return copy

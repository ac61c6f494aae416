"""The notebooks run as they are committed."""

import pytest
from peers import peer
from repository import ROOT

import reshuffle as rs

pytestmark = pytest.mark.installs

FOLDER = ROOT / "notebooks"
each_notebook = pytest.mark.parametrize(
    "path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem
)


def read(path):
    return peer("nbformat").read(path, as_version=4)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@each_notebook
def test_a_notebook_is_committed_without_outputs(path):
    assert not outputs(read(path))


@each_notebook
def test_a_notebook_runs_and_draws_without_warnings(path, monkeypatch, tmp_path):
    nbclient = peer("nbclient")
    for needed in ("ipykernel", "matplotlib", "pandas", "sklearn"):
        peer(needed)
    monkeypatch.delenv("MPLBACKEND")  # Agg would keep the figures out of the notebook.
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = read(path)
    same_package = f"assert rs.__file__ == {rs.__file__!r}, rs.__file__"
    notebook.cells.append(peer("nbformat").v4.new_code_cell(same_package))

    client = nbclient.NotebookClient(notebook, timeout=300)
    client.create_kernel_manager().ip = "127.0.0.1"
    client.execute(cwd=FOLDER)

    shown = outputs(notebook)
    assert any("image/png" in output.get("data", {}) for output in shown)
    assert not [output.text for output in shown if "Warning" in output.get("text", "")]

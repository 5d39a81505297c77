"""The manual's code and the examples run, and the manual's links lead somewhere."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def code_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M))


@pytest.mark.parametrize("page", list(filter(code_of, PAGES)), ids=lambda page: page.stem)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("page.py").write_text(code_of(page))
    assert runpy.run_path("page.py")


@every_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def run_example(name, folder, *arguments):
    command = [sys.executable, ROOT / f"examples/{name}.py", *arguments]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout + " ".join(path.name for path in folder.iterdir())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scene", "273,280 pixels"),
        ("band_files", "pixels of band=B2, band=B3, band=B4"),
        ("scan", "tissues.html"),
        ("climate", "24 features"),
        ("expression", "cluster 7: "),
        ("embeddings", "continuous random variable"),
        ("outliers", "of 3030 rows are outliers"),
        ("context", "high target"),
        ("larger_than_memory", "large-result.zarr"),
        ("compare_models", "models.png"),
    ],
)
def test_examples_run_on_their_own_data(name, expected, tmp_path):
    assert expected in run_example(name, tmp_path)


@pytest.mark.parametrize(
    ("name", "file", "expected"),
    [
        ("scene", "arcachon_landsat8.tif", "121,831 pixels"),
        ("scan", "mni152_t1.nii.gz", "1,886,539 voxels"),
        ("climate", "eraint_uvz_1p5deg.nc", "18 features"),
        ("expression", "yeast_cdc28_raw.csv", "14 genes have no value"),
        ("outliers", "gvhd_pos.csv", "of 9083 rows"),
        ("context", "wholesale_customers.csv", "high Delicatessen"),
    ],
)
def test_examples_run_on_real_data(name, file, expected, real_data, tmp_path):
    assert expected in run_example(name, tmp_path, real_data / file)

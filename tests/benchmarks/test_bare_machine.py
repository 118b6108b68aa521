"""Benchmarks that read no file run where there is only PyTorch, NumPy, SciPy and scikit-learn."""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).resolve().parents[2]

FIRST_FIGURES = """
import importlib, sys, torch
from benchmarks import measuring

timed = measuring.seconds
measuring.seconds = lambda work, repeats=1: timed(work, 1)
for name in sys.argv[1:]:
    figures = importlib.import_module(f"benchmarks.{name}").measure(torch.device("cpu"))
    print(next(figures).result)
"""


def link_with_requirements(name, folder):
    installed = distribution(name)
    for entry in {file.parts[0] for file in installed.files} - {"..", "__pycache__"}:
        if not (folder / entry).is_symlink():
            (folder / entry).symlink_to(installed.locate_file(entry))
    for needed in map(Requirement, installed.requires or ()):
        if needed.marker is None or needed.marker.evaluate({"extra": ""}):
            link_with_requirements(needed.name, folder)


@pytest.fixture(scope="module")
def bare_python(tmp_path_factory):
    """Runs Python with those four packages and `core` on its path, and nothing else."""
    packages = tmp_path_factory.mktemp("packages")
    for name in ("torch", "numpy", "scipy", "scikit-learn"):
        link_with_requirements(name, packages)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(["core", str(packages)])}

    def run(*arguments):
        command = [sys.executable, "-S", *arguments]
        done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def test_each_engine_benchmark_gives_a_figure(bare_python):
    names = ("loop", "networks", "estimators")
    results = bare_python("-c", FIRST_FIGURES, *names).split()
    assert [float(result) > 0 for result in results] == [True] * len(names)


def test_a_benchmark_that_needs_more_is_skipped_with_the_reason(bare_python):
    assert "Skipped: needs `cryptography`" in bare_python("-m", "benchmarks", "fleet")

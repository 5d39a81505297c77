import ast
from pathlib import Path

import pytest

import dfuzzy

LAYERS = ["kernels", "io", "runtime", "fitting", "estimator", "models", "analysis", "plot", "cli"]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_below(layer):
    imported = {
        node.module.split(".")[1]
        for file in (Path(dfuzzy.__file__).parent / layer).rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dfuzzy.")
    }
    assert layer in imported
    assert not imported & set(LAYERS[LAYERS.index(layer) + 1 :])

"""The structure that docs/architecture.md describes."""

import ast
import graphlib
from pathlib import Path

import pytest

import dfuzzy

LAYERS = ["kernels", "io", "runtime", "fitting", "estimator", "models", "analysis", "plot", "cli"]
ROOT = Path(dfuzzy.__file__).parent
TREES = {
    ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        file.read_text()
    )
    for layer in LAYERS
    for file in (ROOT / layer).rglob("*.py")
}


def imports(module):
    """The (module, name) pairs that it takes from dfuzzy, in functions and for typing too."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("dfuzzy."):
            source = node.module.removeprefix("dfuzzy.")
            for alias in node.names:
                inner = f"{source}.{alias.name}"
                yield inner if inner in TREES else source, alias.name


def modules_of(layer):
    return [module for module in TREES if module.split(".")[0] == layer]


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_from_those_below(layer):
    imported = {source.split(".")[0] for x in modules_of(layer) for source, _ in imports(x)}
    assert layer in imported
    assert not imported & set(LAYERS[LAYERS.index(layer) + 1 :])


def test_no_modules_import_each_other_in_a_circle():
    graph = {module: {source for source, _ in imports(module)} for module in TREES}
    assert set(graphlib.TopologicalSorter(graph).static_order()) >= set(TREES)


@pytest.mark.parametrize("layer", LAYERS)
def test_no_private_name_of_another_layer_is_used(layer):
    def defined(layers):
        nodes = (node for x in layers for m in modules_of(x) for node in ast.walk(TREES[m]))
        nodes = (
            part for node in nodes if isinstance(node, ast.ClassDef) for part in ast.walk(node)
        )
        named = (node for node in nodes if isinstance(node, ast.FunctionDef | ast.Attribute))
        return {
            node.name if isinstance(node, ast.FunctionDef) else node.attr
            for node in named
            if not isinstance(getattr(node, "ctx", None), ast.Load)
        }

    foreign = defined(set(LAYERS) - {layer}) - defined([layer])
    used = {name for x in modules_of(layer) for _, name in imports(x)}
    nodes = (node for module in modules_of(layer) for node in ast.walk(TREES[module]))
    used |= {node.attr for node in nodes if isinstance(node, ast.Attribute)} & foreign
    assert not {name for name in used if name.startswith("_") and not name.startswith("__")}

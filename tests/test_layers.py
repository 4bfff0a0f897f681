"""Imports point downwards and never in a circle, and no layer reads another's private state."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import eigenfit

SOURCE = Path(eigenfit.__file__).parent
# From the bottom. A package may import those on earlier lines, and none beside it.
LAYERS = [
    ["_atomic", "_types", "_messages", "_version"],
    ["_arguments", "_choices"],
    ["_backend"],
    ["_data", "_terminal"],
    ["_sphere"],
    ["_kernels", "_tables"],
    ["_solvers"],
    ["_validation"],
    ["_likelihoods"],
    ["_selection"],
    ["_gdp", "_harmonics", "_random_features"],
    ["_estimators", "torch"],
    ["_io", "_maps"],
    ["_report"],
    ["__init__"],
    ["_studies"],
    ["_cli"],
    ["__main__"],
]
HEIGHT = {name: level for level, names in enumerate(LAYERS) for name in names}
TREES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text(encoding="utf-8")
    )
    for path in SOURCE.rglob("*.py")
}


def layer(module):
    return module.split(".")[0]


def imports(tree):
    """Each module of the package that is imported anywhere in the tree, with the name taken."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = [node.module] if isinstance(node, ast.ImportFrom) else []
            for alias in node.names:
                top, *path = ".".join([*prefix, alias.name]).split(".")
                if top == "eigenfit" and ".".join(path) in TREES:
                    yield ".".join(path), ""
                elif top == "eigenfit":
                    yield ".".join(path[:-1]) or "__init__", "".join(path[-1:])


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def test_imports_point_downwards():
    assert [
        (module, other)
        for module, tree in TREES.items()
        for other, _ in imports(tree)
        if layer(other) != layer(module) and HEIGHT[layer(other)] >= HEIGHT[layer(module)]
    ] == []


def test_no_import_runs_in_a_circle():
    graph = {module: {other for other, _ in imports(tree)} for module, tree in TREES.items()}
    assert set(TopologicalSorter(graph).static_order()) == set(TREES)


def test_no_module_imports_anothers_private_name():
    assert [
        (module, name)
        for module, tree in TREES.items()
        for _, name in imports(tree)
        if is_private(name)
    ] == []


def test_no_layer_reads_anothers_private_state():
    """A private attribute is used only in the layer that defines it."""
    homes, uses = {}, set()
    for module, tree in TREES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute):
                name, is_defined = node.attr, getattr(node.value, "id", "") in ("self", "cls")
            elif isinstance(node, ast.Call) and getattr(node.func, "id", "").endswith("attr"):
                name, is_defined = str(getattr(node.args[1], "value", "")), False
            elif isinstance(node, ast.FunctionDef):
                name, is_defined = node.name, True
            elif isinstance(node, ast.AnnAssign):
                name, is_defined = getattr(node.target, "id", ""), True
            else:
                continue
            if is_defined:
                homes.setdefault(name, set()).add(layer(module))
            elif is_private(name):
                uses.add((module, name))
    assert [use for use in uses if layer(use[0]) not in homes.get(use[1], [layer(use[0])])] == []

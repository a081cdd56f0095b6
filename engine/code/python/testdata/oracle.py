"""Prints what Python's own parser and finder say about the files beneath the current folder.

With "statements": each file, and its imports as "module:name,name". With "edges": each file and a file it imports.
"""

import ast
import sys
import warnings
from importlib.machinery import PathFinder
from pathlib import Path

warnings.simplefilter("ignore")
ROOT = Path.cwd()


def statements(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, []) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield "." * node.level + (node.module or ""), [alias.name for alias in node.names]


def find(parts, path):
    """Gives a module's file, if it has one, and the path of its submodules."""
    origin = None
    for part in parts:
        spec = PathFinder.find_spec(part, path) if path else None
        if spec is None:
            return None, []
        origin, path = spec.origin, list(spec.submodule_search_locations or [])
    return origin, path


def search_path(file):
    """The folder that pytest adds, then each project above the file and its src folder."""
    base = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    projects = [p for p in file.parents if p == ROOT or p.is_relative_to(ROOT) and (p / "pyproject.toml").exists()]
    return [str(folder) for folder in [base, *projects, *(project / "src" for project in projects)]]


def edges(file, module, names):
    parts = [part for part in module.split(".") if part]
    level = len(module) - len(module.lstrip("."))
    path = [str(file.parents[level - 1])] if level else search_path(file)
    origin, path = find(parts, path) if parts else find(["__init__"], path)[:1] + (path,)
    for found in [origin, *(find([name], path)[0] for name in names)]:
        if found and Path(found).is_relative_to(ROOT):
            yield Path(found).relative_to(ROOT)


for file in sorted(ROOT.rglob("*.py")):
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        continue
    name = file.relative_to(ROOT)
    if sys.argv[1] == "statements":
        print(name, *sorted(f"{module}:{','.join(names)}" for module, names in statements(tree)), sep="\t")
    else:
        for module, names in statements(tree):
            for target in edges(file, module, names):
                print(name, target, sep="\t")

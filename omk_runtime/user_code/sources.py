"""An edit to a helper module changes what a function answers as much as an edit to the function does.

So a digest covers the file that the suite names and every local module that it imports. Imports are found
by parsing, and none of the user's code is run.
"""

import ast
import hashlib
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any, NamedTuple

from omk_runtime.errors import InputError, suggest
from omk_runtime.plan.targets import Code
from omk_stats.records import digest

GENERATED = frozenset({".omk", "__pycache__", ".pytest_cache", ".DS_Store"})
_OURS = ("omk_runtime", "omk_policy", "omk_stats")


class Home(NamedTuple):
    """Where a target's files are: by the suite, or in a copy of the commit that its `ref` names."""

    root: Path  # what stands for the suite's folder
    imports: tuple[Path, ...] = ()  # searched before `sys.path`
    commit: str | None = None
    repository: Path | None = None
    copy: Path | None = None  # of the whole repository

    def moved(self, text: str) -> str:
        """An absolute path into the working tree means the same file of the commit."""
        return text.replace(f"{self.repository}/", f"{self.copy}/") if self.commit else text


def digest_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_files(paths: Iterable[Path], root: Path) -> str:
    """Of names and contents. No name is absolute, so the digest holds in another checkout."""
    top = root.resolve()
    try:
        return digest(
            sorted(
                (
                    ascii(str(path.relative_to(top)) if path.is_relative_to(top) else path.name),
                    digest_file(path),
                )
                for path in {path.resolve() for path in paths}
            )
        )
    except OSError as error:
        raise InputError(
            f"cannot read {error.filename}: {error.strerror}", "check its permissions"
        ) from error


def listed_files(patterns: Sequence[str], root: Path) -> list[Path]:
    files = []
    for index, pattern in enumerate(patterns):
        whole = root.absolute() / pattern
        base = Path(whole.anchor) if Path(pattern).is_absolute() else root.absolute()
        try:
            matches = [whole] if whole.exists() else list(base.glob(str(whole.relative_to(base))))
        except ValueError:  # not a valid glob
            matches = []
        if not matches:
            raise InputError(f"no file matches `{pattern}`", f"paths are relative to {root}", key=(index,))
        for path in (each for match in matches for each in (match, *match.rglob("*"))):
            if path.is_file() and {".git", *GENERATED}.isdisjoint(path.relative_to(base).parts):
                files.append(path)
    return files


def named_file(word: str, root: Path) -> tuple[str, Path] | None:
    """If an argument is `FILE` or `--option=FILE`: what comes before the file, and the file."""
    name = word.partition("=")[2] if word.startswith("-") else word
    # Unlike Path.is_file, this takes an argument that is too long to be a name.
    return (word.removesuffix(name), root / name) if os.path.isfile(root / name) else None  # noqa: PTH113


def argv_files(argv: Sequence[str], root: Path, imports: Sequence[Path] = ()) -> list[Path]:
    files = [found[1] for word in argv if (found := named_file(word, root))]
    if "-m" in argv[:-1] and (module := argv[argv.index("-m") + 1]).replace(".", "_").isidentifier():
        files += module_files(f"{module}.__main__", [root, *imports])
    return [
        each
        for file in files
        for each in (with_imports(file, root, imports) if file.suffix == ".py" else [file])
    ]


def seal_code(ref: str | Callable[..., Any], root: Path, imports: Sequence[Path] = ()) -> Code:
    """Seal `file.py:name`, `module:name` or a function object."""
    if callable(ref):
        from omk_runtime.user_code.function_objects import seal_object

        return seal_object(ref, root)
    return Code(ref, digest_files(code_files(ref, root, imports), root))


def code_files(ref: str, root: Path, imports: Sequence[Path] = ()) -> list[Path]:
    """The function's file, and the local modules that it imports."""
    where, _, name = ref.rpartition(":") if isinstance(ref, str) else ("", "", "")
    if not where or not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"`{ref}` names no Python function", "write it as file.py:function")
    if where.endswith(".py"):
        if not (file := root / where).is_file():
            raise InputError(f"there is no file {file}", f"paths are relative to {root}")
        files = [file]
    else:
        files = module_files(where, [root, *imports, *map(Path, sys.path)])
        if not files or where.rpartition(".")[2] not in (files[-1].stem, files[-1].parent.name):
            fix = "install it beside omk, or name its file, as in app.py:answer"
            raise InputError(f"there is no Python module `{where}`", fix)
    _check_defined(files[-1], name.partition(".")[0])
    return [each for file in files for each in with_imports(file, root, imports)]


def module_files(module: str, folders: Sequence[Path]) -> list[Path]:
    """The source files that `import module` runs, outermost first, as far as they exist."""
    files, search = [], [str(folder) for folder in folders]
    PathFinder.invalidate_caches()
    for part in module.split("."):
        if not (spec := PathFinder.find_spec(part, search)):
            break
        if spec.origin:
            files.append(Path(spec.origin))
            search = list(spec.submodule_search_locations or ())
        else:  # a package with no __init__.py
            search = [str(Path(folder, part)) for folder in search]
    return [file for file in files if file.suffix == ".py"]


def is_local(path: Path) -> bool:
    """Whether it is the user's own, as opposed to part of Python or of an installed package."""
    installed = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return not installed and not path.is_relative_to(Path(os.__file__).parent)


def import_folders(file: Path, root: Path) -> list[Path]:
    """Where a file's imports are looked for first: above its package, beside it, and by the suite."""
    top = file.parent
    while (top / "__init__.py").is_file() and top != top.parent:
        top = top.parent
    return list(dict.fromkeys([top, file.parent, root]))


def with_imports(file: Path, root: Path, imports: Sequence[Path] = ()) -> set[Path]:
    """The file and every local module that it imports, at any depth."""
    file = file.resolve()
    folders = [*import_folders(file, root), *imports, *filter(is_local, map(Path, filter(None, sys.path)))]
    found, queue = {file}, [file]
    while queue:
        for path in _imports(queue.pop(), folders):
            if (path := path.resolve()) not in found:
                found.add(path)
                queue.append(path)
    return found


def _imports(file: Path, folders: Sequence[Path]) -> Iterator[Path]:
    try:
        tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError):  # whoever runs it will say so, if it is ever imported
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package, level = getattr(node, "module", None), getattr(node, "level", 0)
            for alias in node.names:
                name = f"{package}.{alias.name}" if package else alias.name
                if level:
                    start = file.parents[min(level, len(file.parents)) - 1]
                    yield from module_files("__init__", [start]) + module_files(name, [start])
                elif not name.startswith(_OURS):
                    yield from module_files(name, folders)


def _check_defined(file: Path, name: str) -> None:
    try:
        tree = ast.parse(file.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}", "check its permissions") from error
    except (SyntaxError, ValueError) as error:
        place = f"{file}:{getattr(error, 'lineno', None) or 1}"
        raise InputError(f"{place} is not valid Python: {error.args[0]}", "correct that line") from error
    nodes = list(ast.walk(tree))
    defined = {n.name for n in nodes if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)}
    bound = {
        n.id for n in nodes if isinstance(n, ast.Name) and (type(n.ctx) is ast.Store or n.id == "globals")
    }
    bound |= {(n.asname or n.name).partition(".")[0] for n in nodes if isinstance(n, ast.alias)}
    if {name, "*", "__getattr__", "globals"}.isdisjoint(defined | bound):
        top = {n.name for n in tree.body if isinstance(n, ast.FunctionDef | ast.AsyncFunctionDef)}
        fix = suggest(name, top) if top else f"add `def {name}(...)` to it"
        raise InputError(f"{file} defines no `{name}`", fix)

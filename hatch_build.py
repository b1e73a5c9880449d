"""Compiles the busiest modules with mypyc. Without a C compiler, they run from their source."""

import os
import runpy
import shutil
from contextlib import chdir
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        self._scratch = Path(mkdtemp(prefix="jobledger-build-"))
        try:
            with chdir(root):
                built = _compile(self.config["modules"], self._scratch)
        except SystemExit as error:  # how setuptools reports a missing compiler or header
            self.app.display_warning(f"jobledger is not compiled, and will be slower: {error}")
            built = {}
        if version == "editable":
            _place_beside_source(built, root)
        elif built:
            build_data["force_include"] |= {str(file): name for name, file in built.items()}
            build_data |= {"infer_tag": True, "pure_python": False}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._scratch)


def _compile(patterns: list[str], scratch: Path) -> dict[str, Path]:
    """Each extension module, by its path in the wheel."""
    from mypyc.build import mypycify
    from setuptools import setup

    sources = sorted(str(path) for it in patterns for path in Path("jobledger").glob(it))
    # Only msgspec is installed here, so the checks that need other libraries are left out.
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent"]
    extensions = mypycify(
        [*options, f"--cache-dir={os.devnull}", *sources],
        opt_level="2",
        debug_level="0",
        target_dir=str(scratch / "c"),
        group_name="jobledger.hot_paths",
    )
    with chdir(scratch):  # where setuptools finds no pyproject.toml
        build = ["build_ext", "--build-lib", "lib", "--parallel", str(os.process_cpu_count())]
        setup(packages=[], ext_modules=extensions, script_args=["--quiet", *build])
    return {str(it.relative_to(scratch / "lib")): it for it in scratch.glob("lib/**/*.so")}


def _place_beside_source(built: dict[str, Path], root: Path) -> None:
    compiled = runpy.run_path(str(root / "jobledger/compiled.py"))
    for old in list(root.glob("jobledger/**/*.so", recurse_symlinks=True)):
        old.unlink()
    for name, file in built.items():
        shutil.copy(file, root / name)
    Path(compiled["STAMP"]).write_text(compiled["source_checksum"]())

"""Which part may import which."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ALLOWED = {
    "schemas": {"schemas"},
    "connectors": {"schemas", "connectors"},
    "streams": {"schemas", "streams", "store", "config.kafka", "metrics", "retrying"},
    "streams/timeline": {"schemas", "streams.timeline", "streams.factset"},
}
SCHEDULERS = [path.parent.name for path in ROOT.glob("connectors/*/settings.py")]


def imports(path):
    """Modules of ours, without the leading `jobledger.`."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}: relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name[10:] for name in names if name.startswith("jobledger."))


@pytest.mark.parametrize("folder", ALLOWED)
def test_imports_point_one_way(folder):
    found = [(path, name) for path in (ROOT / folder).rglob("*.py") for name in imports(path)]
    allowed = tuple(f"{prefix}." for prefix in ALLOWED[folder])

    assert found
    assert [it for it in found if not f"{it[1]}.".startswith(allowed)] == []


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_only_its_own_folder_knows_a_scheduler(scheduler):
    own = ROOT / "connectors" / scheduler
    sources = [
        path
        for folder in ("schemas", "connectors", "streams", "jobledger")
        for path in (ROOT / folder).rglob("*.py")
        if not path.resolve().is_relative_to(own)
    ]
    prefix = f"connectors.{scheduler}."

    assert [
        path.name for path in sources if any(f"{it}.".startswith(prefix) for it in imports(path))
    ] == (["slurm_hook.py"] if scheduler == "slurm" else [])

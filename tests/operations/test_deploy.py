"""What can be checked of deploy/ with no container engine."""

import re
from pathlib import Path

import yaml

from jobledger.config import Config, load_config
from jobledger.local_kafka import VERSION

ROOT = Path(__file__).parents[2]


def test_compose_is_pinned_checked_and_private():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    for service in services.values():
        assert re.search(r":\d+\.\d+\.\d+", service["image"])
        assert service["healthcheck"]["test"]
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", []))
    assert services["kafka"]["image"].endswith(VERSION)
    config = load_config(ROOT / "deploy/compose/jobledger.toml")
    for name in ("clickhouse", "jobledger"):
        password = services[name]["environment"][config.clickhouse.password_env]
        assert password.startswith("${CLICKHOUSE_PASSWORD:?")


def test_the_kubernetes_config_is_valid_and_is_probed_where_it_listens(tmp_path):
    config_map, deployment, _ = yaml.safe_load_all(
        (ROOT / "deploy/kubernetes/workers.yaml").read_text()
    )
    (tmp_path / "config").write_text(config_map["data"]["jobledger.toml"])
    (port,) = deployment["spec"]["template"]["spec"]["containers"][0]["ports"]
    assert load_config(tmp_path / "config").metrics.listen == f"0.0.0.0:{port['containerPort']}"


def test_clickhouse_parses_the_scripts(session):
    scripts = "".join(path.read_text() for path in (ROOT / "deploy/clickhouse").glob("*.sql"))
    statements = scripts.split(";\n")[:-1]
    assert len(statements) > 5
    for sql in statements:
        assert session.ledger.rows("SELECT formatQuery({sql:String})", {"sql": sql})[0][0]


def test_the_configuration_page_has_every_key_and_a_valid_example(tmp_path):
    page = (ROOT / "docs/configuration.md").read_text()
    for key in Config.__struct_encode_fields__:
        assert re.search(rf"`\[*{key.replace('sources', 'source')}\]*`", page)
    (tmp_path / "config").write_text(page.split("```toml")[1].split("```")[0])
    assert len(load_config(tmp_path / "config").sources) == 4

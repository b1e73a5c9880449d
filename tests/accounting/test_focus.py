import os
import re
import subprocess
from decimal import Decimal
from pathlib import Path

import pytest

from jobledger.charging import statements
from jobledger.exports import focus
from jobledger.reports.question import parse_question
from jobledger.tables import WRITERS
from tests.accounting.jobs import at, columns, configure, job, report, send, unproven_job

USUAL_VALIDATOR = Path(__file__).parents[2] / ".cache/focus-validator/bin/focus-validator"
CARD = """
[charges]
currency = "EUR"
provider = "Research Computing"
[[rate]]
core_hour = 0.0137
gpu_hour = 2
memory_gb_hour = 0.001
billing_hour = 0.01
benchmark_hour = 0.0001
[[benchmark]]
score = 10
[[project]]
name = "atlas"
members = [{ account = "a" }]
"""


@pytest.fixture
def rows(session):
    """February is closed and then corrected; March is open."""
    config = configure(session, CARD)
    sizes = {"cores": 64, "gpus": 1, "memory_mb": 2048, "billing": 3}
    send(session, {"1": job(at("2025-02-28T23:00"), 7 / 3, account="a", **sizes)})
    send(session, {"2": unproven_job()})
    statements.close(session.ledger, config, "2025-02")
    send(session, {"late": job(at("2025-02-03"), 100, account="b")})
    return focus.export(session.ledger, parse_question(config))


def test_rows_add_up_to_statements_corrections_and_the_cost_report(session, rows):
    billed = {}
    for *key, cost in columns(rows, "BillingPeriodStart", "InvoiceId", "ChargeClass", "BilledCost"):
        billed[tuple(key)] = billed.get(tuple(key), 0) + cost
    march = report(session, "cost", by="", start="2025-03").dicts()
    assert billed == {
        # 64 x 0.0137 + 2 + 2 x 0.001 + 3 x 0.01 + 640 x 0.0001
        ("2025-02-01T00:00:00Z", "statement-2025-02", None): Decimal("2.97"),
        ("2025-02-01T00:00:00Z", None, "Correction"): Decimal("1.47"),
        ("2025-03-01T00:00:00Z", None, None): march[-2]["cost"],
    }
    assert march[-2]["line"] == "total"
    for hours, price, listed in columns(rows, "PricingQuantity", "ListUnitPrice", "ListCost"):
        assert hours * price == listed
    assert set(columns(rows, "BillingAccountId", "SubAccountId")) == {
        ("atlas", "a"), ("b", "b"), ("none", None),
    }  # fmt: skip


@pytest.mark.parametrize("output_format", ["csv", "parquet"])
def test_focus_validator_accepts_the_rows(rows, tmp_path, output_format):
    validator = Path(os.environ.get("FOCUS_VALIDATOR", USUAL_VALIDATOR))
    if not validator.exists() and "CI" not in os.environ:
        pytest.skip("focus-validator is not installed: see docs/exports.md")
    path = tmp_path / f"rows.{output_format}"
    with path.open("w") as out:
        WRITERS[output_format](rows, out)
    command = [validator, "--data-file", path, "--validate-version", "1.2", "--block-download"]
    features = ("UNIT_PRICING", "SUB_ACCOUNT", "ACCOUNT_NAMING", "TAGGING")
    command += ["--applicability-criteria", ",".join(f"{it}_SUPPORTED" for it in features)]
    # It looks for its list of currencies relative to the working folder.
    packages = next(validator.parents[1].glob("lib/*/site-packages"))
    result = subprocess.run(command, capture_output=True, text=True, cwd=packages)
    assert len(re.findall(r": PASS", result.stdout)) > 150, result.stderr
    # It demands of every row both that InvoiceId is null and that it is not, so no file passes.
    assert set(re.findall(r"(\S+): FAIL", result.stdout)) == {
        "InvoiceId-C-000-O", "InvoiceId-C-003-C", "InvoiceId-C-004-C", "InvoiceId-C-005-C",
    }  # fmt: skip

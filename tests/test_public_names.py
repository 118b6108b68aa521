"""What programs may rely on. A name that is released here is never removed."""

import subprocess
import sys

import fedworth
import fedworth_client


def test_the_library_exports_exactly_these():
    assert {name for name in fedworth.__all__ if getattr(fedworth, name)} == {
        *("estimate", "plan", "recompute", "Estimate", "Evidence", "Plan"),
        *("Precision", "HistoryDeviation", "MaxTrainings", "MaxUpdates", "MaxTime"),
        *("value", "load_model", "Valuation", "Forecast", "Progress", "TrainedModel"),
        *("evaluate", "Evaluation", "report", "Report"),
        *("FedworthError", "InputError", "NodeError", "TrainingError", "VerificationError"),
    }


def test_the_client_exports_exactly_these():
    assert {name for name in fedworth_client.__all__ if getattr(fedworth_client, name)} == {
        *("Client", "join", "ApiError", "UnreachableError", "ForkError"),
        *("Checkpoint", "Receipt", "verify_receipt", "Audit"),
        *("Marketplace", "Account", "NewKey", "ApiKey"),
        *("Pool", "Invitation", "InvitationStatus", "Membership", "Node"),
        *("Quote", "QuotedFile", "Valuation", "Refusal", "Result", "Share"),
        *("Deposit", "Withdrawal", "Reversal", "Statement", "StatementLine"),
        *("Batch", "Payment", "PaymentDetails", "CarriedOver"),
    }


def loaded_by(code):
    listing = "import sys; print(*{name.split('.')[0] for name in sys.modules})"
    return set(
        subprocess.check_output([sys.executable, "-c", f"{code}; {listing}"], text=True).split()
    )


def test_heavy_libraries_load_only_when_they_are_needed():
    assert not loaded_by("import fedworth_cli.main") & {"numpy", "torch", "flwr", "sqlalchemy"}
    assert not loaded_by("from fedworth import estimate") & {"torch", "sklearn"}
    assert "matplotlib" not in loaded_by("from fedworth import evaluate, report")
    assert not loaded_by("from fedworth import value") & {
        "flwr",
        "safetensors",
        "pandas",
        "pydantic",
    }

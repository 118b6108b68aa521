"""`python -m benchmarks [NAME...]` prints a Markdown table for each benchmark."""

import argparse
import importlib
import os
import platform

ENGINE = (
    "loop",
    "pydvl",
    "networks",
    "estimators",
    "influence",
    "fleet",
    "scaling",
    "memory",
    "reading",
)
PAYOUTS = ("steady", "fairness", "gaming", "steering", "challenges")
NAMES = (
    *ENGINE,
    "quality",
    "labels",
    "trees",
    "order",
    "ledger",
    "load",
    "contention",
    "privacy",
    *PAYOUTS,
)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(NAMES)}; by default, all")
    parser.add_argument("--device", default="auto", help="auto, cpu or cuda")
    parser.add_argument("--threads", type=int, default=1, help="for both sides; 1 by default")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}")
    # Set before NumPy and PyTorch load, and inherited by every process that a benchmark starts.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(arguments.threads)

    import torch

    from benchmarks.measuring import UnavailableError, print_table
    from fedworth.learning import pick_device

    device = pick_device(arguments.device)
    where = torch.cuda.get_device_name() if device.type == "cuda" else platform.machine()
    print(f"{where}, {arguments.threads} of {os.cpu_count()} threads, PyTorch {torch.__version__}")
    for name in arguments.names or NAMES:
        print(f"\n## {name}\n", flush=True)
        try:
            print_table(importlib.import_module(f"benchmarks.{name}").measure(device))
        except UnavailableError as error:
            print(f"\nSkipped: {error}.")
        except ModuleNotFoundError as error:
            package = (error.name or "").partition(".")[0]
            if package in ("", "benchmarks", "fedworth"):
                raise
            print(f"\nSkipped: needs `{package}`, which `make install` installs.")


if __name__ == "__main__":
    main()

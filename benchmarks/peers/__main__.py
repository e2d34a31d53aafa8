"""Measures Trainshed beside real Slurm and real MLflow, in one run, and prints the ratios."""

import argparse
import importlib
import sys

PARTS = ("starting", "tracking", "footprint")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="a part to run; the default is all")
    parts = parser.parse_args().only or PARTS

    print("| Work | Trainshed | Peer | Reached | Target | |\n|---|---|---|---|---|---|", flush=True)
    all_met = True
    for part in parts:
        for result in importlib.import_module(f"benchmarks.peers.{part}").measure():
            print(result.row(), flush=True)
            all_met &= result.met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())

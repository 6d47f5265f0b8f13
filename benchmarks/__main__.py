"""Runs each case in a process of its own, with one thread. The exit status is 1 if any misses what it must reach."""

import os
import subprocess
import sys
from importlib import import_module

CASES = {
    "kernels": ("tvl1", "lbp_top", "higo_top", "tsrg", "sljda", "descriptors"),
    "networks": ("off_apexnet", "ststnet", "rcn_a"),
    "tables": ("table3", "table4"),
    "runner": (
        "svm_folds",
        "dry_run",
        "two_cores",
        "sweep",
        "growth",
        "large_frames",
        "flow_sequences",
        "all_adapters",
        "start_up",
    ),
    "video": ("video_speed", "video_memory"),
    "long_video": ("spot_speed",),
}
MODULES = {case: module for module, cases in CASES.items() for case in cases}
ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL", "NUMBA")} | {
    "OPENCV_FOR_THREADS_NUM": "1"
}


def run_here(case: str) -> bool:
    met = True
    for finding in getattr(import_module(f"benchmarks.{MODULES[case]}"), case)():
        print(finding, flush=True)
        met &= finding.met
    return met


def main(cases: list[str]) -> bool:
    if cases[:1] == ["--here"]:
        return run_here(cases[1])
    if unknown := set(cases) - MODULES.keys():
        sys.exit(f"No case {min(unknown)}. Choose from: {', '.join(MODULES)}")
    commands = ([sys.executable, "-m", "benchmarks", "--here", case] for case in cases or MODULES)
    statuses = [subprocess.run(command, env=os.environ | ONE_THREAD, check=False).returncode for command in commands]
    return not any(statuses)


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))

"""Code that is measured in a fresh process."""

import os
import pickle
import subprocess
import sys

PEAK = """
def memory(key):
    return int(next(line for line in open("/proc/self/status") if line.startswith(key)).split()[1]) * 1024
def working_memory(call):
    open("/proc/self/clear_refs", "w").write("5")
    before, result = memory("VmRSS"), call()
    held = sum(getattr(result, name).nbytes for name in ("values", "data", "base_values", "prediction"))
    print((memory("VmHWM") - before - held) / 1e6)
"""


def child(objects, code, **environment):
    """Start ``code`` with ``model`` and ``X`` loaded."""
    script = f"import pickle, sys, time, numpy as np, naze\nmodel, X = pickle.load(sys.stdin.buffer)\n{PEAK}\n{code}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([sys.executable, "-uc", script], env=os.environ | environment, **pipes)
    with process.stdin:
        pickle.dump(objects, process.stdin)
    return process


def printed(objects, code, **environment):
    with child(objects, code, **environment) as process:
        return float(process.stdout.read())

"""Makes pickled calls, and pickles the results. It runs on the emulated processor."""

import pickle
import platform
import sys

import gradops
from gradops._cpu import kernels

gradops.set_num_threads(3)
calls = pickle.load(sys.stdin.buffer)
results = [getattr(gradops, name)(*args, **options) for name, args, options in calls]
pickle.dump((platform.machine(), kernels.level, gradops.__file__, results), sys.stdout.buffer)

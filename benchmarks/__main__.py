"""The command line: ``python -m benchmarks [suite ...]``, or ``python -m benchmarks report``."""

import sys

if sys.argv[1:2] == ["report"]:
    from . import report  # it alone needs matplotlib

    sys.exit(report.main(sys.argv[2:]))

from . import run

sys.exit(run.main(sys.argv[1:]))

"""usage: python -m benchmarks [TOPIC...]. It exits 1 if a target is missed."""

import importlib
import sys
from pathlib import Path

from benchmarks.timing import MISSES

known = sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
for topic in sys.argv[1:] or known:
    if topic not in known:
        sys.exit(f"no benchmark {topic}; there are {', '.join(known)}")
    print(f"\n## {topic}\n", flush=True)
    importlib.import_module(f"benchmarks.bench_{topic}").main()
if MISSES:
    sys.exit(f"\nTargets missed: {len(MISSES)}")

# Keeps one batch in four of those that it made at the same time.
import sys

import pyarrow

batches = [pyarrow.array(range(start, start + 200000), pyarrow.int64()) for start in range(100)]
kept = batches[::4]
del batches
print(flush=True)
sys.stdin.read()

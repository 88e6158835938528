"""Three workers only read CATALOG, yet its counts of references make each copy its pages."""

import os, sys, time

CATALOG = [("sku-%09d" % i) * 2 for i in range(1000000)]


def serve(lo, hi):
    n = 0
    for i in range(lo, hi):
        n += len(CATALOG[i])  # refcount write dirties each page
    return n


kids = []
for w in range(3):
    p = os.fork()
    if not p:
        time.sleep(2)
        for k in range(10):
            serve(k * 100000, (k + 1) * 100000)
            time.sleep(1)
        time.sleep(8)
        os._exit(0)
    kids.append(p)
print(*kids, flush=True)
for p in kids:
    os.waitpid(p, 0)

"""Appends to a Delta table, as a process that can be killed: appender.py TABLE

Each line of input forks a child that appends ids from that number on, without end, and prints each id once it is
acknowledged. The child's pid comes first, and "end" once it has gone. Forking saves importing deltalake every time.
"""

import itertools
import os
import sys

import deltalake
import pyarrow


def append_from(first):
    print(os.getpid(), flush=True)
    for number in itertools.count(first):
        rows = pyarrow.table({"id": [number] * 2, "p": ["a", "b"], "blob": [os.urandom(100_000)] * 2})
        deltalake.write_deltalake(sys.argv[1], rows, mode="append", partition_by=["p"])
        os.write(1, b"%d\n" % number)


if __name__ == "__main__":
    for line in sys.stdin:
        if os.fork() == 0:
            try:
                append_from(int(line))
            finally:
                os._exit(1)
        os.wait()
        print("end", flush=True)

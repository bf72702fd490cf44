"""Send one line to a program, keep its input open, and print the totals that come back within 20 s."""

import os
import select
import subprocess
import sys
import time
from pathlib import Path

child = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
child.stdin.write(Path(sys.argv[1]).read_bytes())
child.stdin.flush()
got, until = b"", time.time() + 20
while b"ppl1=" not in got and select.select([child.stdout], [], [], max(0, until - time.time()))[0]:
    piece = os.read(child.stdout.fileno(), 4096)
    if not piece:
        break
    got += piece
print(got.decode() or "no answer while the input is open")
child.communicate()

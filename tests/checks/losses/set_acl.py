"""Make a file that only its owner and user 12345 may read: `setfacl -m u:12345:rw` on mode 600."""

import os
import struct
import sys

open(sys.argv[1], "w").close()
os.chmod(sys.argv[1], 0o600)
NOBODY = 2**32 - 1
entries = [(1, 6, NOBODY), (2, 6, 12345), (4, 0, NOBODY), (0x10, 6, NOBODY), (0x20, 0, NOBODY)]
acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
os.setxattr(sys.argv[1], "system.posix_acl_access", acl)

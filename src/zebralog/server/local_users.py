"""Which user of this machine holds the other end of a connection. Linux tells, through sock_diag(7).

A store is closed to other users, but loopback is not.
"""

import os
import socket
import struct
import sys
from functools import cache
from ipaddress import ip_address

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_OWNER = struct.Struct("=64xII")  # inet_diag_msg: uid, inode


def is_another_user(client: Address, server: Address) -> bool:
    """Anyone but root, the user who runs Zebra, and the one who did so with sudo."""
    if sys.platform != "linux" or not _can_tell():
        return False
    return _owner(client, server) not in (0, os.geteuid(), int(os.environ.get("SUDO_UID", 0)))


@cache
def _can_tell() -> bool:
    """Some sandboxes cannot."""
    try:
        with socket.create_server(("127.0.0.1", 0)) as own:
            return _owner(own.getsockname(), ("0.0.0.0", 0)) == os.geteuid()
    except OSError:
        return False


def _owner(near: Address, far: Address) -> int | None:
    hosts = ip_address(near[0]), ip_address(far[0])
    family = socket.AF_INET if hosts[0].version == 4 else socket.AF_INET6
    request = struct.pack("=BB2xi", family, socket.IPPROTO_TCP, -1)  # in any state
    request += struct.pack("!HH16s16s4xq", near[1], far[1], hosts[0].packed, hosts[1].packed, -1)  # with no cookie
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST) + request)
        answer = kernel.recv(8192)
    if _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    user, inode = _OWNER.unpack_from(answer, _HEADER.size)
    return user if inode else None  # a socket that its user has closed would pass for root's

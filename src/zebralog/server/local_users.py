"""Which user of this machine holds the other end of a connection.

A store is closed to other users, but loopback is not. Linux tells, through sock_diag(7); elsewhere the connection
is looked for among the processes.
"""

import os
import socket
import struct
import sys
from collections import deque
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from itertools import chain

import psutil

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST = 4, 20, 1
_HEADER = struct.Struct("=IHH8x")  # nlmsghdr: length, type, flags
_OWNER = struct.Struct("=64xII")  # inet_diag_msg: uid, inode
_recent_askers = deque[psutil.Process](maxlen=4)


def is_another_user(client: Address, server: Address) -> bool:
    """Anyone but root, the user who runs Zebra, and the one who did so with sudo."""
    if not _kernel_tells():
        return not _is_of_a_trusted_process(client, server)
    return _owner(client, server) not in _trusted_ids()


def _trusted_ids() -> tuple[int, ...]:
    return 0, os.geteuid(), int(os.environ.get("SUDO_UID", 0))


def _is_of_a_trusted_process(client: Address, server: Address) -> bool:
    """A process that cannot be looked into is another user's."""
    for process in chain([*_recent_askers], psutil.process_iter()):
        with suppress(psutil.Error):
            ends = [(each.laddr[:], each.raddr[:]) for each in process.net_connections("tcp")]
            if process.is_running() and ((client[0], client[1]), (server[0], server[1])) in ends:
                if process not in _recent_askers:
                    _recent_askers.appendleft(process)
                if psutil.WINDOWS:
                    return process.username() == psutil.Process().username()
                return process.uids().effective in _trusted_ids()
    return False


@cache
def _kernel_tells() -> bool:
    """Some sandboxes do not."""
    if sys.platform != "linux":
        return False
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

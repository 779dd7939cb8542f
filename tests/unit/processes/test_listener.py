import os
import socket

import pytest

from acp_server import hello
from acp_server.server.listener import read_hello


@pytest.mark.parametrize(("uid_offset", "is_accepted"), [(0, True), (1, False)])
def test_only_the_same_user_is_accepted(isolated_home, monkeypatch, uid_offset, is_accepted):
    daemon_uid = os.getuid() + uid_offset
    client, server = socket.socketpair()
    with client, server:
        client.sendall(hello.encode("/project", [], {}))
        monkeypatch.setattr(os, "getuid", lambda: daemon_uid)
        context = read_hello(server)
        assert (context is not None, server.fileno() != -1) == (is_accepted, is_accepted)

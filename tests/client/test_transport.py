"""The client's HTTP never takes part of an answer for the whole."""

import itertools
import socket
import threading

import pytest

from controlplane.client.transport import request
from controlplane.model.errors import BadInput, Unreachable

SIZED = b"HTTP/1.1 200 OK\r\nDate: Fri, 01 Jan 2027 00:00:00 GMT\r\nContent-Length: 12\r\n\r\nhello\r\nworld"
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nB\r\nhello\r\nworl\r\n1\r\nd\r\n0\r\n"


def answered(folder, answer):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(4096)
            connection.sendall(answer)

    (path := folder / "head.sock").unlink(missing_ok=True)
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, daemon=True).start()
        return b"".join(request(path, "GET", "/", {}))


@pytest.mark.parametrize("answer", [SIZED, CHUNKED], ids=["sized", "chunked"])
def test_an_answer_that_is_cut_at_any_byte_is_a_head_that_went_away(tmp_path, answer):
    assert answered(tmp_path, answer) == b"hello\r\nworld"
    for length in range(len(answer)):
        with pytest.raises(Unreachable, match="went away"):
            answered(tmp_path, answer[:length])


def test_a_refusal_is_heard_though_the_head_hangs_up_on_the_upload(tmp_path):
    def refuse():
        with listener.accept()[0] as connection:
            connection.sendall(b"HTTP/1.1 413 Too Large\r\nContent-Length: 7\r\n\r\nno room")
            connection.recv(2**20, socket.MSG_WAITALL)

    with socket.create_server(str(path := tmp_path / "head.sock"), family=socket.AF_UNIX) as listener:
        for _ in range(20):  # the kernel has two errors for this
            threading.Thread(target=refuse, daemon=True).start()
            with pytest.raises(BadInput, match="no room"):
                list(request(path, "POST", "/", {}, itertools.repeat(bytes(50_000))))


def test_odd_text_stays_inside_its_part_of_the_request(cluster):
    assert cluster.client.nodes(["comment=a b&c\r\nX: é"]) == []
    with pytest.raises(BadInput):
        cluster.client.show("1 HTTP/1.1\r\n")

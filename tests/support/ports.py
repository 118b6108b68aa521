import socket
from contextlib import contextmanager


@contextmanager
def deaf_address():
    """A port on loopback that refuses every connection, and that nothing else can take."""
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{deaf.getsockname()[1]}"

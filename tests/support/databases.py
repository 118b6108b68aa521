"""A private PostgreSQL on loopback, and the means to tamper with either kind of database."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import psycopg


def postgres_programs():
    """The folder that holds PostgreSQL's server, or None. Debian keeps it off the PATH."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    candidates = [*on_path, *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return candidates[0].parent if candidates else None


@contextmanager
def postgres_server(programs):
    """Yields a function that makes an empty database and returns its URL."""
    # PostgreSQL refuses to run as root, and pytest's folders are closed to other users.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="fedworth-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        options = ["--username=fedworth", "--auth=trust", "--encoding=UTF8", "--locale=C"]
        subprocess.run([programs / "initdb", *options, "--no-sync", "data"], check=True, **quietly)
        # Only the role `guarded` needs a password, once a test has made it.
        rules = Path(folder, "data", "pg_hba.conf")
        rules.write_text("host all guarded 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        command = [programs / "postgres", "-D", "data", "-F", "-k", "", "-h", "127.0.0.1"]
        address = f"postgresql://fedworth@127.0.0.1:{port}"
        command += ["-p", str(port)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quietly) as server:
            try:
                with _dial(f"{address}/postgres", server) as admin:

                    def create():
                        name = f"test_{uuid.uuid4().hex}"
                        admin.execute(f"CREATE DATABASE {name}")
                        return f"{address}/{name}"

                    yield create
            finally:
                server.send_signal(signal.SIGINT)


def _dial(url, server):
    while server.poll() is None:
        try:
            return psycopg.connect(url, autocommit=True)
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise RuntimeError(f"PostgreSQL ended with {server.returncode} before it took a connection.")


def unprotect(engine):
    """Drop the append-only triggers, as a dishonest owner of the database could."""
    with engine.begin() as connection:
        if engine.dialect.name == "postgresql":
            connection.exec_driver_sql("DROP FUNCTION refuse_change CASCADE")
            return
        query = "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        for name in connection.exec_driver_sql(query).scalars().all():
            connection.exec_driver_sql(f"DROP TRIGGER {name}")

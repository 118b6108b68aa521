"""How others reach a server, and whether its API speaks TLS."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from fedworth.errors import InputError
from fedworth.machine import is_loopback


@dataclass(frozen=True)
class Reach:
    """`names` go into the certificate. The first is the one that nodes dial, always over TLS."""

    names: tuple[str, ...]
    api_tls: bool
    public_url: str | None

    def api(self, port: int) -> str:
        return self.public_url or f"{'https' if self.api_tls else 'http'}://{self.fleet(port)}"

    def fleet(self, port: int) -> str:
        name = self.names[0].strip("[]")
        return f"[{name}]:{port}" if ":" in name else f"{name}:{port}"


def decide(host: str, public_host: str | None, public_url: str | None, *, tls: bool) -> Reach:
    """`host` is the interface to listen on. Without `tls`, a proxy at `public_url` provides it."""
    if not tls and public_url is None:
        raise InputError(
            "Without TLS, the API must be behind a proxy that provides it. Give the proxy's "
            "https:// address as the public URL."
        )
    in_url = [] if public_url is None else [_host_of(public_url)]
    name = public_host or (in_url[0] if in_url else host)
    if name in ("0.0.0.0", "::", ""):
        raise InputError(
            f"Nodes cannot dial {name!r}. Give this machine's name as the public host."
        )
    # Behind a tunnel or a forwarded port, a socket on loopback is reached from beyond it.
    local = is_loopback(host) and (public_url is not None or is_loopback(name))
    return Reach((name, *in_url), tls and not local, public_url and public_url.rstrip("/"))


def _host_of(public_url: str) -> str:
    try:
        url = urlsplit(public_url)
        is_plain = url.port != 0 and not (url.query or url.fragment or "@" in url.netloc)
        if url.scheme == "https" and url.hostname and is_plain:
            return url.hostname
    except ValueError:
        pass
    raise InputError("The public URL reads https://HOST, with a port or a path if it needs them.")

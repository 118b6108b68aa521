"""A home's private keys and certificates. No private key is ever in the database.

A rotation stores the new key beside the old, commits its entry, and then moves the new key over
the old. Whichever step a crash comes after, one of the two files holds the key that the log names.
"""

from dataclasses import dataclass, field
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding

from fedworth.errors import InputError
from fedworth.files import move_file, write_file
from fedworth.proofs import Signer, VerifierKey, is_encrypted, seal_key, unseal_key
from fedworth_server.home import certificates

SIGNING_KEY, NEXT_SIGNING_KEY = "signing-key.pem", "signing-key.next.pem"
AUTHORITY, AUTHORITY_KEY = "ca.pem", "ca-key.pem"
SERVER, SERVER_KEY = "server.pem", "server-key.pem"
PRIVATE_KEYS = (SERVER_KEY, AUTHORITY_KEY, NEXT_SIGNING_KEY, SIGNING_KEY)
"""The signing key is sealed last, as it tells whether a passphrase must be asked for."""

_TlsKey = ec.EllipticCurvePrivateKey


@dataclass(frozen=True)
class Keys:
    folder: Path
    passphrase: bytes | None = field(default=None, repr=False)

    @property
    def encrypted(self) -> bool:
        try:
            return is_encrypted((self.folder / SIGNING_KEY).read_bytes())
        except OSError:
            return False

    def ensure(self, name: str, key: Ed25519PrivateKey | _TlsKey, passphrase: bytes | None) -> None:
        """Keep `key` under that name, unless one is already there."""
        if not (self.folder / name).exists():
            write_file(self.folder / name, seal_key(key, passphrase))

    def signing_key(self, name: str = SIGNING_KEY) -> Ed25519PrivateKey:
        if isinstance(key := self._load(name), Ed25519PrivateKey):
            return key
        raise lost(self.folder / name)

    def signer(self, key: VerifierKey) -> Signer:
        """The private half of the log's present key. Call it under the database's write lock."""
        for name in (SIGNING_KEY, NEXT_SIGNING_KEY):
            if (self.folder / name).exists():
                signer = Signer(key.name, self.signing_key(name))
                if signer.verifier_key == key:
                    if name == NEXT_SIGNING_KEY:
                        move_file(self.folder / name, self.folder / SIGNING_KEY)
                    return signer
        raise lost(self.folder / SIGNING_KEY)

    def make_successor(self, retiring: Signer) -> Signer:
        """Call it under the database's write lock."""
        # The file about to be written may still hold the key of a rotation that was cut short.
        self.signer(retiring.verifier_key)
        key = Ed25519PrivateKey.generate()
        write_file(self.folder / NEXT_SIGNING_KEY, seal_key(key, self._like_the_signing_key()))
        return Signer(retiring.name, key)

    def reseal(self, passphrase: bytes | None) -> None:
        paths = [self.folder / name for name in PRIVATE_KEYS]
        sealed = {}
        for path in filter(Path.exists, paths):
            try:
                key = unseal_key(path.read_bytes(), self.passphrase, path)
            except InputError:
                if not passphrase:
                    raise
                # A change that was cut short may have come this far.
                key = unseal_key(path.read_bytes(), passphrase, path)
            if key is None:
                raise lost(path)
            sealed[path] = seal_key(key, passphrase)
        for path, pem in sealed.items():
            write_file(path, pem)

    def certify(self, hosts: set[certificates.Host]) -> None:
        """Nodes pin the authority, so it is never replaced. The server's certificate can be."""
        if not (self.folder / SERVER).exists() and not (self.folder / AUTHORITY).exists():
            self.ensure(AUTHORITY_KEY, _new_tls_key(), self._like_the_signing_key())
            self._publish(AUTHORITY, certificates.issue_authority(self._tls_key(AUTHORITY_KEY)))
        authority = self._certificate(AUTHORITY)

        if (self.folder / SERVER).exists():
            current = self._certificate(SERVER)
            covered, has_key = certificates.hosts_of(current), (self.folder / SERVER_KEY).exists()
            if has_key and hosts <= covered and not certificates.needs_renewal(current):
                return
            hosts = hosts | covered
        self.ensure(SERVER_KEY, _new_tls_key(), self._like_the_signing_key())
        key, signing = self._tls_key(SERVER_KEY), self._tls_key(AUTHORITY_KEY)
        self._publish(
            SERVER, certificates.issue_server(key.public_key(), hosts, authority, signing)
        )

    def _tls_key(self, name: str) -> _TlsKey:
        if isinstance(key := self._load(name), _TlsKey):
            return key
        raise lost(self.folder / name)

    def _load(self, name: str) -> object:
        path = self.folder / name
        return unseal_key(path.read_bytes(), self.passphrase, path) if path.exists() else None

    def _like_the_signing_key(self) -> bytes | None:
        """A server that was started without a passphrase must be able to open a new key."""
        return self.passphrase if self.encrypted else None

    def _certificate(self, name: str) -> x509.Certificate:
        try:
            return x509.load_pem_x509_certificate((self.folder / name).read_bytes())
        except (FileNotFoundError, ValueError):
            raise lost(self.folder / name) from None

    def _publish(self, name: str, certificate: x509.Certificate) -> None:
        write_file(self.folder / name, certificate.public_bytes(Encoding.PEM), public=True)


def _new_tls_key() -> _TlsKey:
    return ec.generate_private_key(ec.SECP256R1())


def lost(path: Path) -> InputError:
    return InputError(f"{path} is missing, damaged or another home's. Restore it from a backup.")

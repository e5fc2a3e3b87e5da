# mypy: allow-untyped-calls
"""TLS for a Dask cluster that lives for one command: one key that all its members hold, and that no file does."""

import os
import ssl
from datetime import UTC, datetime
from typing import Any

from distributed import Security


def fresh_pem() -> str:
    """A new private key, and a self-signed certificate for it."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "gossiplab")])
    # Valid on any clock, since hosts' clocks differ. The key's life ends with its holders.
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(datetime(1970, 1, 1, tzinfo=UTC))
        .not_valid_after(datetime(9999, 1, 1, tzinfo=UTC))
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return (secret + certificate.public_bytes(pem)).decode()


class SharedKey(Security):
    """Dask's own class would pass the key through a temporary file, which a SIGKILL could leave behind."""

    def __init__(self, pem: str) -> None:
        super().__init__(require_encryption=True)
        self._client, self._server = _context(ssl.PROTOCOL_TLS_CLIENT, pem), _context(ssl.PROTOCOL_TLS_SERVER, pem)

    def get_connection_args(self, role: str) -> dict[str, Any]:
        return {"ssl_context": self._client, "require_encryption": True, "extra_conn_args": {}}

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return {"ssl_context": self._server, "require_encryption": True}


def _context(side: int, pem: str) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=pem[pem.index("-----BEGIN CERTIFICATE") :])
    # OpenSSL takes a certificate and a key only by path, and reads each path once.
    pipes = [os.pipe(), os.pipe()]
    try:
        for _, inlet in pipes:
            with os.fdopen(inlet, "w") as stream:
                stream.write(pem)
        context.load_cert_chain(*(f"/dev/fd/{outlet}" for outlet, _ in pipes))
    finally:
        for outlet, _ in pipes:
            os.close(outlet)
    return context

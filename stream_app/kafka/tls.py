"""TLS contexts and certificate errors, for every service that the worker connects to."""

import ssl

from models.errors import TurnstreamError

# OpenSSL's X509_V_ERR_NO_ISSUER_PUBLIC_KEY to X509_V_ERR_EC_KEY_EXPLICIT_PARAMS, its checks of RFC 5280
_STRICT_VERIFY_CODES = range(77, 95)
_STRICT_VERIFY_REMEDY = (
    "Python requires RFC 5280 certificates: reissue the CA certificate with `openssl req -x509 "
    "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign,cRLSign`, "
    "and the server's with an authority key identifier"
)


def create_ssl_context(
    variable_prefix: str, ca_file: str | None, cert_file: str | None = None, key_file: str | None = None
) -> ssl.SSLContext:
    """Create a client context. `variable_prefix` names the settings of the files in the error message."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if cert_file:
            # With an empty password, an encrypted key fails instead of prompting on the terminal.
            context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise TurnstreamError(f"cannot load the {variable_prefix}_*_FILE certificates: {error}") from None
    return context


def describe_certificate_error(error: BaseException, ca_setting: str) -> str:
    """Return the cause of `error` and its remedy. `ca_setting` names the setting of the trusted certificates."""
    assert isinstance(error, ssl.SSLCertVerificationError)  # aiohttp annotates its `certificate_error` less precisely
    remedy = _STRICT_VERIFY_REMEDY if error.verify_code in _STRICT_VERIFY_CODES else f"check {ca_setting}"
    return f"certificate verification failed ({error.verify_message}); {remedy}"

"""A CDS client that signs its calls."""

import base64
import json
import time
from uuid import uuid4

from joserfc import jwt
from joserfc.jwk import ECKey, KeySet, RSAKey

ISSUER, PUBLIC = "https://ehr.example", "https://cds.example/labcue"
KEYS = {"ES384": ECKey.generate_key("P-384", {"kid": "ec"}), "RS384": RSAKey.generate_key(2048, {"kid": "rsa"})}


def token(key=None, alg="ES384", header=None, now=None, **changes):
    key, now = key or KEYS[alg], now or int(time.time())
    claims = {"iss": ISSUER, "aud": f"{PUBLIC}/cds-services/sepsis", "iat": now, "exp": now + 300}
    claims = {name: value for name, value in (claims | {"jti": str(uuid4())} | changes).items() if value is not None}
    return jwt.encode({"alg": alg, "kid": key.kid, "typ": "JWT"} | (header or {}), claims, key, algorithms=[alg])


def trusting(folder):
    """The settings of a server that trusts this client."""
    (path := folder / "jwks.json").write_text(json.dumps(KeySet(list(KEYS.values())).as_dict(private=False)))
    return f'server.public_url = "{PUBLIC}"\n[[trust]]\nissuer = "{ISSUER}"\njwks_file = "{path}"\n'


def unsigned(now=None):
    header = base64.urlsafe_b64encode(b'{"alg":"none","kid":"ec","typ":"JWT"}').rstrip(b"=").decode()
    return f"{header}.{token(now=now).split('.')[1]}."

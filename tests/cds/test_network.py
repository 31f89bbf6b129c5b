"""A hospital's own certificate authority, client certificates, and the log."""

import datetime
import json
import ssl
from pathlib import Path

import pytest

from labcue.cds.listening import in_background, listen
from tests.support.certificates import self_signed
from tests.support.outside import labcue
from tests.support.resources import lab


@pytest.fixture
def guarded(server):
    """The URL of the server behind TLS, for clients with a certificate."""
    tls = {"ssl_certfile": self_signed("server.pem"), "ssl_ca_certs": self_signed("client.pem")}
    options = {"ssl_cert_reqs": ssl.CERT_REQUIRED, "lifespan": "off", "interface": "asgi3"}
    with listen("127.0.0.1", 0) as socket, in_background(server.app, socket, **tls, **options) as url:
        yield url.replace("http:", "https:")


def test_check_says_that_a_certificate_is_not_trusted_and_works_with_both_certificates(guarded):
    assert "network.ca_file" in labcue("check", guarded).stderr
    Path("labcue.toml").write_text('[network]\nca_file = "server.pem"')
    assert "network.client_certificate" in labcue("check", guarded).stderr
    Path("labcue.toml").write_text('[network]\nca_file = "server.pem"\nclient_certificate = "client.pem"')
    assert "1 patients" in labcue("check", guarded).stdout


def test_the_log_can_be_json_and_leave_out_a_level(server):
    server.clock = lambda: datetime.datetime.now(datetime.UTC)
    server.interfere = lambda request: (403, {}, {}) if request.path == "Patient/p1" else None
    server.put(lab("potassium", 7, effectiveDateTime=server.clock().isoformat()))
    Path("labcue.toml").write_text(f'fhir.url = "{server.url}"\n[log]\nformat = "json"\nlevel = "warning"')
    lines = [line for line in labcue("watch", "--once").stderr.splitlines() if line.startswith("{")]
    assert [json.loads(line)["level"] for line in lines] == ["warning"]

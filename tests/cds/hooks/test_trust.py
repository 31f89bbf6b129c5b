import json
from datetime import timedelta
from functools import partial

import httpx2
import pytest
from joserfc.jwk import ECKey, KeySet, OctKey

from tests.support import tokens
from tests.support.hooks import request
from tests.support.resources import NOW, bundle, lab, patient
from tests.support.tokens import ISSUER, KEYS, PUBLIC
from tests.support.waiting import eventually

JWKS = "https://ehr.example/jwks"
EC, RSA, NEXT = *KEYS.values(), ECKey.generate_key("P-384", {"kid": "next"})
SECONDS = int(NOW.timestamp())
token = partial(tokens.token, now=SECONDS)


def post(labcue, bearer, service="sepsis"):
    body = request(prefetch={"patient": patient(), "labs": bundle(lab("wbc", 0.4))})
    return labcue.post(f"/cds-services/{service}", json=body, headers={"Authorization": f"Bearer {bearer}"})


class KeyServer:
    def __init__(self):
        self.keys, self.now, self.asked = [EC, RSA], NOW, []

    def answer(self, request):
        self.asked.append(str(request.url))
        return (
            httpx2.Response(200, json=KeySet(self.keys).as_dict(private=False)) if self.keys else httpx2.Response(500)
        )


@pytest.fixture
def keys():
    return KeyServer()


@pytest.fixture
def guarded(serve, keys):
    return lambda **client: serve(
        trust=[{"issuer": ISSUER, "jwks_url": JWKS} | client],
        server={"public_url": PUBLIC},
        transport=httpx2.MockTransport(keys.answer),
        clock=lambda: keys.now,
    )


def test_es384_and_epics_rs384_are_trusted_with_one_fetch_of_the_keys(guarded, keys):
    labcue = guarded()
    assert post(labcue, token(aud=["other", f"{PUBLIC}/cds-services/sepsis"])).status_code == 200
    assert post(labcue, token(RSA, "RS384", {"jku": JWKS}, sub="epic", nbf=SECONDS - 300)).status_code == 200
    assert keys.asked == [JWKS]


REFUSED = {
    "made for another service": token(aud=f"{PUBLIC}/cds-services/kidney"),
    "unknown issuer": token(iss="https://other.example"),
    "expired": token(exp=SECONDS - 1),
    "valid for a day": token(exp=SECONDS + 86400),
    "issued in the future": token(iat=SECONDS + 200),
    "no expiry": token(exp=None),
    "no id": token(jti=None),
    "an id that is a list": token(jti=["a"]),
    "another key under a known kid": token(NEXT, header={"kid": "ec"}),
    "an algorithm that is not listed": token(RSA, "RS256"),
    "symmetric": token(OctKey.import_key("k" * 48, {"kid": "rsa"}), "HS384"),
    "unsigned": tokens.unsigned(SECONDS),
    "keys from elsewhere": token(header={"jku": "https://other.example/jwks"}),
    "no token": "x.y",
}


@pytest.mark.parametrize("kind", REFUSED)
def test_an_untrusted_token_gets_a_bare_401_and_is_not_logged(guarded, keys, caplog, kind):
    response = post(guarded(), REFUSED[kind])
    assert (response.status_code, response.content) == (401, b"")
    assert REFUSED[kind] not in caplog.text
    assert set(keys.asked) <= {JWKS}


def test_a_token_works_once_among_all_replicas(database, guarded):
    labcue, other, once = guarded(), guarded(), token()
    assert [post(replica, once).status_code for replica in (labcue, labcue, other)] == [200, 401, 401]


def test_without_a_database_a_token_works_once_in_a_process_and_afterwards_in_none(guarded, tmp_path):
    (tmp_path / "labcue.db").mkdir()
    labcue, once = guarded(), token()
    assert [post(labcue, once).status_code for _ in range(2)] == [200, 401]
    (tmp_path / "labcue.db").rmdir()
    assert eventually(lambda: labcue.get("/readyz").json()["problems"] == [])
    assert post(guarded(), once).status_code == 401


def test_discovery_needs_a_token_of_its_own(guarded):
    labcue = guarded()
    bearers = [token(), token(aud=f"{PUBLIC}/cds-services")]
    assert labcue.get("/cds-services").status_code == 401
    assert [labcue.get("/cds-services", headers={"Authorization": f"Bearer {b}"}).status_code for b in bearers] == [
        401,
        200,
    ]


def test_feedback_needs_a_token_of_its_own(guarded):
    labcue = guarded()
    headers = [
        {"Authorization": f"Bearer {token(aud=f'{PUBLIC}/cds-services/sepsis{path}')}"} for path in ("", "/feedback")
    ]
    assert [
        labcue.post("/cds-services/sepsis/feedback", json={"feedback": []}, headers=h).status_code for h in headers
    ] == [401, 200]


def test_one_tenant_cannot_answer_anothers_card(guarded):
    labcue = guarded()
    [card] = post(labcue, token(tenant="a")).json()["cards"]
    body = {"feedback": [{"card": card["uuid"], "outcome": "overridden", "outcomeTimestamp": NOW.isoformat()}]}
    for tenant, recorded in (("b", 0), ("a", 1)):
        bearer = token(aud=f"{PUBLIC}/cds-services/sepsis/feedback", tenant=tenant)
        assert (
            labcue.post(
                "/cds-services/sepsis/feedback", json=body, headers={"Authorization": f"Bearer {bearer}"}
            ).json()["recorded"]
            == recorded
        )
    assert [len(post(labcue, token(tenant=tenant)).json()["cards"]) for tenant in "ab"] == [0, 1]


def test_a_rotated_key_is_picked_up_and_the_old_one_dropped(guarded, keys):
    labcue = guarded()
    assert post(labcue, token()).status_code == 200
    keys.keys, keys.now = [NEXT], NOW + timedelta(seconds=30)
    assert [post(labcue, token(key)).status_code for key in (NEXT, EC)] == [200, 401]


def test_keys_that_cannot_be_fetched_are_a_503(guarded, keys):
    keys.keys = []
    assert post(guarded(), token()).status_code == 503


def test_a_site_may_set_the_audience_and_the_tenants(guarded):
    labcue = guarded(audience="labcue", tenants=["ours"])
    statuses = [post(labcue, token(aud="labcue", tenant=tenant)).status_code for tenant in ("ours", "theirs", None)]
    assert statuses == [200, 401, 401]


def test_keys_may_come_from_a_file(guarded, keys, tmp_path):
    (tmp_path / "keys.json").write_text(json.dumps(KeySet([EC]).as_dict(private=False)))
    assert post(guarded(jwks_url=None, jwks_file=tmp_path / "keys.json"), token()).status_code == 200
    assert keys.asked == []

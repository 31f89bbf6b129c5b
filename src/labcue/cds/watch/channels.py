"""The channels that deliver an alert's events. Each raises FetchError if the event may not have arrived."""

import asyncio
import base64
import hmac
import json
import logging
import smtplib
import ssl
from collections.abc import Awaitable, Callable
from datetime import datetime
from email.message import EmailMessage
from email.utils import format_datetime
from functools import partial

import httpx2
from pydantic import SecretStr

from labcue.cds.database.alert_log import ANOTHER
from labcue.cds.settings import Settings
from labcue.cds.settings.notify import WRITE_BACK, Email, Webhook
from labcue.cds.settings.types import is_loopback
from labcue.connectors.fhir.client import FhirClient
from labcue.connectors.fhir.write_back import write_back
from labcue.connectors.http import retry_after, why_unreached
from labcue.errors import FetchError, SettingsError
from labcue.json_object import Json

log = logging.getLogger(__name__)

Channel = Callable[[Json], Awaitable[None]]
# Takes a message's id, subject and text.
SendText = Callable[[str, str, str], None]

SECONDS = 15
# Mail and Apprise send only these words and a link: nothing about the patient, and not even which service spoke.
SUBJECTS = {
    "raised": "A new alert needs attention",
    "escalated": "An alert has been escalated",
    "withdrawn": "An alert has been withdrawn",
}
REMINDER = "An alert still needs attention"
# In seconds. A receiver that says it is gone may have been moved by mistake, and its pages must not be lost.
GONE_FOR = 3600
# Mail on this port has TLS from the start.
SMTPS = 465


class PutOff(FetchError):
    """The receiver wants this message, or all, held back for so many seconds."""

    def __init__(self, message: str, seconds: float, *, holds_all: bool) -> None:
        super().__init__(message)
        self.seconds, self.holds_all = seconds, holds_all


class Undeliverable(FetchError):
    """Another try would only hold back the alert's next message."""


def channels_of(
    settings: Settings,
    fhir: FhirClient | None,
    http: httpx2.AsyncClient,
    clock: Callable[[], datetime],
    pages_url: str | None,
) -> dict[str, Channel]:
    notify, found = settings.notify, dict[str, Channel]()
    for name, to in notify.destinations.items():
        if isinstance(to, Webhook):
            found[name] = partial(_post, to, http, pages_url, clock)
        elif isinstance(to, SecretStr):
            found[name] = partial(_send_link, _apprise(name, to), pages_url)
        elif notify.email:
            found[name] = partial(
                _send_link, partial(_mail, notify.email, settings.network.tls(), to, clock), pages_url
            )
    if notify.write_back and fhir:
        found[WRITE_BACK] = partial(write_back, fhir)
    return found


async def _post(
    webhook: Webhook, http: httpx2.AsyncClient, pages_url: str | None, clock: Callable[[], datetime], event: Json
) -> None:
    """The request is signed as the Standard Webhooks specification has it."""
    body = json.dumps(event | {"url": pages_url and f"{pages_url}/alerts/{event['alert']}"})
    time = str(int(clock().timestamp()))
    signatures = (hmac.digest(key, f"{event['id']}.{time}.{body}".encode(), "sha256") for key in webhook.keys)
    headers = {
        "Content-Type": "application/json",
        "webhook-id": event["id"],
        "webhook-timestamp": time,
        "webhook-signature": " ".join(f"v1,{base64.b64encode(signature).decode()}" for signature in signatures),
    }
    try:
        async with http.stream("POST", webhook.url, content=body, headers=headers, timeout=SECONDS) as response:
            if not response.is_success:
                message, is_gone = f"the receiver answered {response.status_code}", response.status_code == 410
                raise PutOff(message, GONE_FOR if is_gone else retry_after(response.headers), holds_all=not is_gone)
    except httpx2.HTTPError as error:
        raise FetchError(f"the receiver could not be reached ({why_unreached(error)})") from None


async def _send_link(send: SendText, pages_url: str | None, event: Json) -> None:
    if subject := REMINDER if event["event"] == "escalated" and event["reason"] else SUBJECTS.get(event["event"]):
        # One page may stand for several alerts, and the withdrawal of one must not seem to cancel it.
        subject += ", and another still needs attention" if event["summary"].endswith(ANOTHER) else ""
        text = f"{subject}. Sign in to see it:\n\n{pages_url}/alerts/{event['alert']}\n"
        await asyncio.to_thread(send, event["id"], f"labcue: {subject}", text)


def _apprise(name: str, url: SecretStr) -> SendText:
    try:
        import apprise
    except ImportError:
        raise SettingsError(f"notify.{name} needs labcue's `apprise` extra") from None
    # Its log would quote the URL, which holds a token.
    logging.getLogger("apprise").disabled = True
    target = apprise.Apprise(asset=apprise.AppriseAsset(app_id="labcue", app_desc="labcue", async_mode=False))
    if not target.add(url.get_secret_value()):
        raise SettingsError(f"wrong setting: notify.{name} is no URL that Apprise knows")

    def send(_: str, subject: str, text: str) -> None:
        if not target.notify(text, subject, notify_type=apprise.NotifyType.WARNING):
            raise FetchError("Apprise could not deliver it")

    return send


def _mail(
    settings: Email, tls: ssl.SSLContext, to: list[str], clock: Callable[[], datetime], id: str, subject: str, text: str
) -> None:
    message = EmailMessage()
    message["From"], message["To"], message["Date"] = settings.sender, ", ".join(to), format_datetime(clock())
    message["Subject"] = subject
    # Mail systems drop a repeat by this.
    domain = settings.sender.rpartition("@")[2]
    message["Message-ID"] = f"<{id}@{domain}>"
    message.set_content(text)
    connect = partial(smtplib.SMTP_SSL, context=tls) if settings.port == SMTPS else partial(smtplib.SMTP)
    try:
        with connect(settings.host, settings.port, domain, timeout=SECONDS) as server:
            if not (settings.port == SMTPS or is_loopback(settings.host)):
                server.starttls(context=tls)
            if settings.username:
                server.login(settings.username, settings.password.get_secret_value())
            refused = server.send_message(message)
    except smtplib.SMTPRecipientsRefused as error:
        refused = error.recipients
    except OSError as error:
        raise FetchError(f"the mail could not be sent ({why_unreached(error)})") from None
    if any(code < 500 for code, _ in refused.values()):
        raise FetchError("the mail server put off a recipient")
    if len(refused) == len(to):
        raise Undeliverable("the mail server refused every recipient for good")
    if refused:
        # Retrying would hold back this alert's next mail from the other recipients.
        log.error("the mail server refused %s for good", ", ".join(refused))

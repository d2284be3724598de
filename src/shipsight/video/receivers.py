"""Where events are sent. No message here may hold more of an address than its scheme and host."""

import ssl
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from urllib.parse import unquote, urlsplit

import requests

from shipsight.core.errors import ShipsightError
from shipsight.data.video.source import without_secrets

_TIMEOUT = 10  # seconds
_BAD_MESSAGE = (400, 413, 415, 422)
_TOPIC = "shipsight/events"

Send = Callable[[bytes], None]


class UndeliveredError(Exception):
    """It may be taken later."""


class RejectedError(Exception):
    """The receiver read this message, and will never take it."""


class Receiver(ABC):
    kind: str
    schemes: tuple[str, ...]
    example: str

    def __init__(self, address: str) -> None:
        self._address, self.name = address, without_secrets(address)
        try:
            self._parts = parts = urlsplit(address)
            # An @ further on is the end of a password, whose start would be taken for the host.
            valid = parts.scheme in self.schemes and parts.hostname and parts.port != 0 and "..." not in self.name
        except ValueError:
            valid = False
        if not valid:
            raise ShipsightError(
                f"the {self.kind} address must be like {self.example}, with any / ? # or later @ as %2F %3F %23 or %40"
            )

    @abstractmethod
    def connected(self) -> AbstractContextManager[Send]:
        """Sending returns only once the receiver has said that it has the message."""


class Webhook(Receiver):
    kind, schemes, example = "webhook", ("http", "https"), "https://user:password@host/path"

    @contextmanager
    def connected(self) -> Iterator[Send]:
        def send(body: bytes) -> None:
            headers = {"Content-Type": "application/json"}
            # A redirect would turn into a GET, with no body. The reply's own body is of no use, and may be endless.
            with session.post(
                self._address, body, headers=headers, timeout=_TIMEOUT, allow_redirects=False, stream=True
            ) as reply:
                if not 200 <= reply.status_code < 300:
                    error = RejectedError if reply.status_code in _BAD_MESSAGE else UndeliveredError
                    raise error(f"it answers {reply.status_code}")

        try:
            with requests.Session() as session:
                yield send
        except (OSError, ValueError) as error:
            raise UndeliveredError(_cause(error)) from None


class Broker(Receiver):
    kind, schemes, example = "MQTT", ("mqtt", "mqtts"), "mqtt://user:password@host:1883/topic"

    def __init__(self, address: str) -> None:
        super().__init__(address)
        from paho.mqtt import client, enums  # It is in an extra of its own.

        self._new_client = lambda: client.Client(enums.CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        self._topic = unquote(self._parts.path[1:]) or _TOPIC
        if {"+", "#"} & set(self._topic) or "#" in address:
            raise ShipsightError("an MQTT topic to publish on can't hold + or #")

    @contextmanager
    def connected(self) -> Iterator[Send]:
        parts, refusals = self._parts, []
        client = self._new_client()
        client.on_connect = lambda _client, _data, _flags, reason, _properties: refusals.extend(
            [f"it answers '{reason}'"] * reason.is_failure
        )

        def wait_for(condition: Callable[[], bool]) -> None:
            deadline = time.monotonic() + _TIMEOUT
            while not condition():
                if client.loop(0.2) or time.monotonic() > deadline:
                    raise UndeliveredError(refusals[0] if refusals else "it does not answer")

        try:
            if parts.username:
                client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
            if parts.scheme == "mqtts":
                client.tls_set()
            client.connect(str(parts.hostname), parts.port or (8883 if parts.scheme == "mqtts" else 1883))
            wait_for(client.is_connected)
            yield lambda body: wait_for(client.publish(self._topic, body, qos=1).is_published)
        except (OSError, ValueError, RuntimeError) as error:
            raise UndeliveredError(_cause(error)) from None
        finally:
            client.disconnect()


def receivers_at(webhook: str | None, mqtt: str | None) -> list[Receiver]:
    return [kind(address) for kind, address in ((Webhook, webhook), (Broker, mqtt)) if address]


def _cause(error: Exception) -> str:
    """The library's own text would hold the address."""
    is_tls = isinstance(error, ssl.SSLError | requests.exceptions.SSLError)
    return "its certificate or encryption is not valid" if is_tls else "it does not answer"

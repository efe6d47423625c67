"""The Confluent Schema Registry, with its failures sorted into those to wait out, to reject and to fix."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from driftband.errors import RegistryUnavailable, UserError
from driftband.schemas.settings.formats import RegistrySettings

_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema; any other 404 is not from a registry
# The client would otherwise wait for ever. The caller does the retrying.
_DEFAULTS = {"timeout": 5, "max.retries": 0}
_NUMERIC = ("timeout", ".capacity", ".sec", ".retries", ".ms")  # how the names of the client's numbers end
_QUOTED = 300  # characters of the registry's own words
_FORMATS = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json"}


class UnknownSchemaError(LookupError):
    """The registry answered, and has no such schema."""


class _ForbiddenError(UserError):
    """The credentials do not allow the request."""


class _UnfitError(UserError):
    """The registry will not take the schema under that subject."""


@contextlib.contextmanager
def _asking(what: str) -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        status = error.http_status_code
        answer = f"the Schema Registry answered HTTP {status} {str(error.error_message)[:_QUOTED]!a} when asked {what}"
        if error.error_code in _NOT_FOUND:
            raise UnknownSchemaError from None
        if status in (401, 403):
            raise _ForbiddenError(f"{answer}; check the credentials in registry.client") from None
        if status in (409, 422):
            raise _UnfitError(answer) from None
        raise RegistryUnavailable(answer + "; check registry.url" * (status < 500)) from None
    except Exception as error:  # of whichever HTTP library the client uses; their text may hold the URL
        name = type(error).__name__
        raise RegistryUnavailable(f"the Schema Registry did not answer ({name}); check registry.url") from None


def _typed(key: str, value: Any) -> Any:
    """Flags and the environment give text, and the client insists on numbers."""
    if not (isinstance(value, str) and key.endswith(_NUMERIC)):
        return value
    try:
        return int(value) if value.isdecimal() else float(value)
    except ValueError:
        raise UserError(f"bad setting registry.client.{key}: Input should be a number") from None


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        # Checked here because the client's own message would repeat a password in the address.
        if not all(url.strip().startswith(("http://", "https://")) for url in (settings.url or "").split(",")):
            raise UserError("set registry.url to the Schema Registry's http:// or https:// address")
        given = {key: _typed(key, value) for key, value in settings.client.items()}
        try:
            self._client = SchemaRegistryClient(_DEFAULTS | given | {"url": settings.url})
        except (ValueError, TypeError, OSError) as error:
            raise UserError(f"bad setting registry.client: {error}") from None

    def schemas(self, schema_id: int, subject: str) -> list[tuple[str, Schema]]:
        """The schema, after all that it refers to, each with the name it is known by.

        The subject decides rights and contexts, but a producer may have named its own by another rule.
        """
        with contextlib.suppress(UnknownSchemaError, UserError), _asking(f"for schema {schema_id} of {subject}"):
            return self._in_best_form(schema_id, subject)
        with _asking(f"for schema {schema_id}"):
            return self._in_best_form(schema_id, None)

    def _in_best_form(self, schema_id: int, subject: str | None) -> list[tuple[str, Schema]]:
        found = self._with_references(schema_id, subject, None)
        if found[-1][1].schema_type == "PROTOBUF":
            # Confluent's compiler takes some text that protoc refuses. Other registries may fail on this request.
            with contextlib.suppress(SchemaRegistryError):
                return self._with_references(schema_id, subject, "serialized")
        return found

    def _with_references(self, schema_id: int, subject: str | None, form: str | None) -> list[tuple[str, Schema]]:
        self._client.clear_caches()  # they take no account of the format asked for
        schema, found = self._client.get_schema(schema_id, subject, fmt=form), dict[str, Schema]()
        self._gather(schema, form, found)
        return [*found.items(), (f"schema-{schema_id}", schema)]

    def _gather(self, schema: Schema, form: str | None, found: dict[str, Schema]) -> None:
        for reference in schema.references or ():
            if (name := str(reference.name)) not in found:
                subject, version = str(reference.subject), reference.version or -1
                other = self._client.get_version(subject, version, deleted=True, fmt=form).schema
                self._gather(other, form, found)
                found[name] = other

    def register(self, topic: str, kind: str, texts: Sequence[str]) -> bytes:
        """The prefix of the topic's messages, for the first of these schemas that its subject has, or else takes.

        Looking up needs only the right to read.
        """
        subject, schemas = f"{topic}-value", [Schema(text, kind) for text in texts]
        for schema in schemas:
            with contextlib.suppress(UnknownSchemaError, _UnfitError), _asking(f"for the schema of {subject}"):
                return b"\0" + int(self._client.lookup_schema(subject, schema).schema_id or 0).to_bytes(4)
        for schema in schemas:
            try:
                with _asking(f"to register a schema under {subject}"):
                    return b"\0" + self._client.register_schema(subject, schema).to_bytes(4)
            except _ForbiddenError as error:
                refusal = f"{error}, or register what `driftband schema EVENT --format {_FORMATS[kind]}` prints"
            except _UnfitError as error:
                refusal = f"{error}; give the output a new topic, or set the subject's compatibility to BACKWARD"
        raise UserError(refusal)

"""The Confluent Schema Registry, with its failures sorted into those to wait out, to reject and to fix."""

from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.error import SchemaRegistryError

from driftband.errors import RegistryUnavailable, UserError
from driftband.schemas.settings.formats import RegistrySettings

_NOT_FOUND = (40401, 40402, 40403)  # subject, version, schema; any other 404 is not from a registry
# The client would otherwise wait for ever. The caller does the retrying.
_DEFAULTS = {"timeout": 5, "max.retries": 0}


class UnknownSchemaError(LookupError):
    """The registry answered, and has no such schema."""


@contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except SchemaRegistryError as error:
        status = error.http_status_code
        if error.error_code in _NOT_FOUND:
            raise UnknownSchemaError from None
        if status in (401, 403):
            raise UserError(f"the Schema Registry refused access (HTTP {status}); check registry.client") from None
        if status in (409, 422):
            raise UserError(
                f"the Schema Registry refused a schema; give each output a topic of its own: {error}"
            ) from None
        raise RegistryUnavailable(f"the Schema Registry answered HTTP {status}; check registry.url") from None
    except Exception as error:  # of whichever HTTP library the client uses; their text may hold the URL
        name = type(error).__name__
        raise RegistryUnavailable(f"the Schema Registry did not answer ({name}); check registry.url") from None


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        # Checked here because the client's own message would repeat a password in the address.
        if not all(url.strip().startswith(("http://", "https://")) for url in (settings.url or "").split(",")):
            raise UserError("set registry.url to the Schema Registry's http:// or https:// address")
        try:
            self._client = SchemaRegistryClient(_DEFAULTS | settings.client | {"url": settings.url})
        except (ValueError, TypeError, OSError) as error:
            raise UserError(f"bad setting registry.client: {error}") from None

    def schemas(self, schema_id: int) -> list[tuple[str, Schema]]:
        """The schema, after all that it refers to, each with the name it is known by."""
        with _asking():
            self._client.clear_caches()  # they take no account of the format asked for
            schema, form = self._client.get_schema(schema_id), None
            if schema.schema_type == "PROTOBUF":
                # Asked for again as a descriptor.
                self._client.clear_caches()
                schema = self._client.get_schema(schema_id, fmt=(form := "serialized"))
            found: dict[str, Schema] = {}
            self._gather(schema, form, found)
        return [*found.items(), (f"schema-{schema_id}", schema)]

    def _gather(self, schema: Schema, form: str | None, found: dict[str, Schema]) -> None:
        for reference in schema.references or ():
            if (name := str(reference.name)) not in found:
                subject, version = str(reference.subject), reference.version or -1
                other = self._client.get_version(subject, version, deleted=True, fmt=form).schema
                self._gather(other, form, found)
                found[name] = other

    def register(self, topic: str, kind: str, text: str) -> bytes:
        """The prefix of the topic's messages. Registering a schema again gives the id it has."""
        with _asking():
            return b"\0" + self._client.register_schema(f"{topic}-value", Schema(text, kind)).to_bytes(4)

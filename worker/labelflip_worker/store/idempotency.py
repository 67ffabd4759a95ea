"""One resource for each Idempotency-Key. A key lasts as long as its resource."""

from dataclasses import asdict, dataclass

from sqlalchemy import Connection, delete, insert, select
from sqlalchemy.exc import IntegrityError

from labelflip.errors import InputError
from labelflip_worker.store import Store
from labelflip_worker.store.schema import idempotency_keys as keys


@dataclass(frozen=True)
class IdempotencyKey:
    tenant: str
    key: str
    fingerprint: str  # A hash of the request, path included.


class KeyTakenError(Exception):
    """Another request with this key finished first. Look its resource up again."""


def find_resource(store: Store, key: IdempotencyKey) -> str | None:
    """The id of what an earlier request with this key made."""
    with store.database.read() as connection:
        earlier = connection.execute(select(keys).filter_by(tenant=key.tenant, key=key.key)).first()
    if earlier is None:
        return None
    if earlier.fingerprint != key.fingerprint:
        raise InputError(
            "idempotency_key_reused",
            "This Idempotency-Key was used for a different request. Use a new key for each new request.",
        )
    return str(earlier.resource_id)


def record_key(connection: Connection, key: IdempotencyKey | None, resource_id: str, dataset_id: str) -> None:
    """Call this in the transaction that makes the resource, so that both are stored or neither is."""
    if key is None:
        return
    try:
        connection.execute(insert(keys).values(**asdict(key), resource_id=resource_id, dataset_id=dataset_id))
    except IntegrityError as error:
        raise KeyTakenError from error


def forget_key(connection: Connection, resource_id: str) -> None:
    """Frees the key that made this resource."""
    connection.execute(delete(keys).where(keys.c.resource_id == resource_id))

"""Which registry an address lies in, and the credentials for it."""

from contextlib import closing
from dataclasses import dataclass, field

from sqlalchemy.orm import Session

from trainshed.images.registry import Registry
from trainshed.services.context import Context
from trainshed.services.entries import entries
from trainshed.services.secrets import reveal_secrets
from trainshed.spec.catalog import RegistrySpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.image_address import Address


@dataclass(frozen=True)
class Source:
    address: Address
    #: None for a registry that is not registered. That is for administrators, and only the engine ever asks it.
    registry: RegistrySpec | None
    credentials: tuple[str, str] | None = field(default=None, repr=False)

    def digest(self, patience_seconds: float = 20) -> str | None:
        """Calls the registry, so no transaction may be open."""
        if self.registry is None:
            return None
        with closing(connect(self.registry, self.credentials, patience_seconds)) as registry:
            return registry.digest(self.address)


def connect(registry: RegistrySpec, credentials: tuple[str, str] | None, patience_seconds: float = 20) -> Registry:
    host = registry.address.partition("/")[0]
    return Registry(host, credentials, insecure=registry.insecure, patience_seconds=patience_seconds)


def check_one_default(session: Session, new: RegistrySpec) -> None:
    for other in entries(session, RegistrySpec).values():
        overlaps = not (new.tenants and other.tenants) or not set(new.tenants).isdisjoint(other.tenants)
        if other.default and other.name != new.name and overlaps:
            fix = f"trainshed registry update {other.name} --no-default"
            raise InvalidInput(f"default: a tenant has one default registry. First run: {fix}", field="default")


def locate(session: Session, text: str, tenant: str | None, *, is_admin: bool) -> Source:
    """Makes a short name whole. Only an administrator may name a registry that the tenant was not given."""
    if (address := Address.parse(text)) is None:
        form = "[HOST/]NAME[:TAG], with NAME in lower case"
        raise InvalidInput(f"{text[:100]!r} is not an image's address. Write {form}.", code="unknown_image")
    usable = list(entries(session, RegistrySpec, tenant).values())
    if address.host is None:
        if (default := next((each for each in usable if each.default), None)) is None:
            advice = "See `trainshed image list`, or give the whole address, as HOST/NAME:TAG."
            message = f"there is no image {text!r} in the catalogue, and no default registry. {advice}"
            raise InvalidInput(message, code="unknown_image")
        address = address.under(default.address)
    holding = [each for each in usable if address.lies_in(each.address)]
    if not holding and not is_admin:
        allowed = f"Use one of: {', '.join(each.address for each in usable)}. Or an" if usable else "An"
        advice = f"{allowed} administrator allows it with `trainshed registry create`."
        raise InvalidInput(f"{address} is not on an allowed registry. {advice}", code="registry_not_allowed")
    return Source(address, max(holding, key=lambda each: len(each.address), default=None))


def read_credentials(
    ctx: Context, session: Session, secret: str | None, *, owner_id: int, project_id: int
) -> tuple[str, str] | None:
    if secret is None:
        return None
    try:
        value = reveal_secrets(ctx, session, owner_id=owner_id, project_id=project_id, names=[secret])[secret]
    except InvalidInput as error:
        message = error.message.replace("secrets: ", "registry_secret: ", 1)
        raise InvalidInput(message, code=error.code, field="registry_secret") from None
    user, _, password = value.strip().partition(":")
    if not user or not password:
        message = f"registry_secret: the secret {secret!r} is not USER:PASSWORD. Set it again, in that form."
        raise InvalidInput(message, field="registry_secret")
    return user, password

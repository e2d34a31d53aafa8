"""What is sent and answered about tenants."""

from typing import Annotated

from pydantic import AfterValidator

from trainshed.spec.fields import Input, Text, matching
from trainshed.spec.replies import Reply

#: Names the tenant that an administrator acts in.
TENANT_HEADER = "Trainshed-Tenant"

# ASCII, because it travels in that header.
_RULE = "a tenant's name. Use 1 to 63 of A-Z, a-z, 0-9, '.', '_' and '-', starting with a letter or a digit"
TenantName = Annotated[Text, AfterValidator(matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", _RULE))]


class TenantChoice(Input):
    tenant: TenantName


class TenantCreation(Input):
    name: TenantName


class Tenant(Reply):
    name: str

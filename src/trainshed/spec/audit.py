"""What is answered about the audit trail."""

from datetime import datetime

from trainshed.spec.replies import Reply


class AuditEntry(Reply):
    id: int
    time: datetime
    tenant: str | None
    """Null for what concerns the whole installation."""
    user: str | None
    """Null for a failed login."""
    action: str
    """NOUN.VERB, such as `user.create`."""
    subject: str
    detail: str

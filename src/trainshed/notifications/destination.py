"""Where a message goes."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Destination:
    #: An Apprise address; or, with a `signing_secret`, any HTTP address.
    url: str = field(repr=False)
    signing_secret: str | None = field(default=None, repr=False)
    #: The subscriber's e-mail address or phone number, in place of any in `url`.
    address: str | None = None

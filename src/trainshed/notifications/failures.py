"""Why a service did not take a message, in words of our own.

Members read these. What Apprise logs, and what a service answers, may hold the service's address or credentials, so
nothing of it is passed on but a status number.
"""

import re
from collections.abc import Iterable

_CAUSES = (
    (r"error=(3\d\d)\b", "The service answered HTTP {}, and redirects are not followed."),
    (r"error=(40[13])\b", "The service answered HTTP {}: it refuses the notifier's credentials."),
    (r"error=(\d{3})\b", "The service answered HTTP {}."),
    (r"\((53[0458]), b['\"]", "The mail server answered {}: it refuses the notifier's credentials."),
    (r"\(([45]\d\d), b['\"]", "The mail server answered {}."),
    (r"CERTIFICATE_VERIFY_FAILED", "The service's certificate is not trusted."),
    (r"\[SSL|STARTTLS extension not supported", "TLS could not be agreed with the service."),
    (r"AUTH extension not supported", "The mail server takes no login, at least without TLS."),
    (r"Connection refused", "The service refused the connection."),
    (r"Name or service not known|name resolution|Failed to resolve", "The service's host name was not found."),
    (r"timed out", "The service did not answer in time."),
    (r"unreachable|No route to host", "The service cannot be reached from the server."),
    (r"Connection (?:reset|aborted|unexpectedly closed)", "The service broke the connection off."),
    (r"Dropped invalid", "The service does not take that address."),
)


def explain_failure(logged: Iterable[str]) -> str:
    text = "\n".join(logged)
    for pattern, words in _CAUSES:
        if match := re.search(pattern, text):
            return words.format(*match.groups())
    return "The service did not take the message."

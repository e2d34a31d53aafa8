"""Places in a registered storage, as users write them."""

from typing import Annotated

from pydantic import AfterValidator

from trainshed.spec.fields import matching

StoragePath = Annotated[
    str,
    AfterValidator(
        matching(r"(s3|obs|storage)://[^/]+(/.*)?", "a storage path. Write s3://BUCKET/PREFIX or storage://NAME/PATH")
    ),
]

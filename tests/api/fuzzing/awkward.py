"""Values that a generator of valid JSON never draws, or too seldom, and the places in a request to put them."""

import functools

#: Too large for a column of 32 bits, for one of 64, and for a float.
LARGE = [2**31, 2**63, -(2**63) - 1, 10**400]
NUMBERS = [0, -1, 1e-320, 0.5, *LARGE, 1e308, float("nan"), float("inf")]
TEXTS = ["", " ", "a\0b", "\ud800", "\n", "é漢😀", "²", "%_\\'\"", "{x}", "a.b.c", "..", "x" * 5000, "9" * 5000]
#: What comes close to a name, a place, a size, a duration or a cursor.
NEAR_MISSES = [
    *("own", "own@999999999", "own@99999999999", "default:own@0", "a/b", "/a", f"/{'x' * 300}", "storage://own/a"),
    *(f"storage://own/{'x' * 300}", "s3://bucket/a", f"sha256:{'0' * 64}", "1000000Ti", "1B", "3650d", "0.000000001s"),
    *("9999-12-31T23:59:59Z", "999999999999", "999999999999-9999999999", f"999999999.1.{'9' * 18}", "0.0", "0-0"),
]
SHAPES = [
    None,
    True,
    [],
    {},
    [None],
    {"": None},
    {"\ud800": 1},
    functools.reduce(lambda inner, _: [inner], range(200), 0),
]
VALUES = [*NUMBERS, *TEXTS, *NEAR_MISSES, *SHAPES]
#: For an address, which can also carry what is not UTF-8.
IN_ADDRESS = [b"\xff", *(str(each).encode(errors="surrogatepass") for each in (*NUMBERS, *TEXTS, *NEAR_MISSES))]

#: Where any key is allowed: one of no meaning, and some that have one.
_KEYS = {
    "changes": ("timeout", "resources.memory", "env.A", "mounts.0.path", "hyperparameters.a.b", "kind", "queue"),
    "overrides": ("a", "max_steps", "lora_rank", "num_train_epochs", "cutoff_len", "model_revision", "val_size"),
    "template": ("a", "kind", "code", "secrets", "inputs"),
    "roles": ("worker",),
    "mapping": ("a", "prompt"),
}


def places(schema, components, path=()):
    """The path of every value that the schema allows."""
    if "$ref" in schema:
        schema = components[schema["$ref"].rpartition("/")[2]]
    yield path
    inner = dict(schema.get("properties", {}))
    if "items" in schema:
        inner[0] = schema["items"]
    if free := schema.get("additionalProperties"):
        inner |= dict.fromkeys(_KEYS.get(path[-1], "a"), free if isinstance(free, dict) else {})
    for key, each in inner.items():
        yield from places(each, components, (*path, key))
    for each in schema.get("anyOf", ()):
        yield from places(each, components, path)


def put(body, path, value):
    """A copy that has the value there."""
    if not path:
        return value
    key, *rest = path
    if key == 0:
        return [put(body[0] if isinstance(body, list) and body else None, rest, value)]
    body = body if isinstance(body, dict) else {}
    return body | {key: put(body.get(key), rest, value)}

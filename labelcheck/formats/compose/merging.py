"""Merges one service over another, as an override file and `extends` both do."""

from labelcheck.formats.compose.values import TABLES, Route, Setting

MERGE_TAGS = ("!override", "!reset")
_REPLACED = (("command",), ("entrypoint",), ("healthcheck", "test"))
_MOUNTS = (("volumes",), ("devices",))  # one item for each path in the container


def merge(base: Setting, over: Setting, route: Route = ()) -> Setting:
    """Merge `over` into `base`. Tags stay until `without_resets` applies them."""
    if over.node.tag in MERGE_TAGS or base.node.tag == "!reset" or route in _REPLACED:
        return over
    if over.kind == "null" and route[:-1] not in TABLES:
        return base
    if base.kind != over.kind:
        return over
    fields = dict(base.fields)
    for name, value in over.fields.items():
        fields[name] = merge(fields[name], value, (*route, name)) if name in fields else value
    items = {_identity(item, route): item for item in (*base.items, *over.items)}
    return over._replace(fields=fields, items=tuple(items.values()))


def without_resets(value: Setting) -> Setting:
    if not (value.fields or value.items):
        return value
    return value._replace(
        items=tuple(without_resets(item) for item in value.items if item.node.tag != "!reset"),
        fields={k: without_resets(v) for k, v in value.fields.items() if v.node.tag != "!reset"},
    )


def _identity(item: Setting, route: Route) -> object:
    """Return the key by which a later item of a list replaces an earlier one."""
    if route in _MOUNTS:
        source, _, rest = item.text.partition(":")
        return item.text_at("target") or rest.partition(":")[0] or source or id(item)
    return item.text or id(item)

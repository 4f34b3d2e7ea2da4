"""DAP2, OPeNDAP's protocol, for a dataset whose variables are as a file would hold them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import xarray as xr

from broker.model.errors import UsageError

Variables = Mapping[str, xr.Variable]
_PROJECTION = re.compile(r"([^\[\]]+)((?:\[\d{1,10}(?::\d{1,10}){0,2}\])*)")
_BLOCK = 1 << 18


def _type(dtype: np.dtype[Any]) -> tuple[str, str]:
    """Its name, and its form on the wire. DAP2 has no small signed or long whole numbers."""
    if dtype.kind in "OSU":
        return "String", ""
    if dtype == np.float32:
        return "Float32", ">f4"
    return ("Int32", ">i4") if np.can_cast(dtype, np.int32) else ("Float64", ">f8")


def _name(name: object) -> str:
    return quote(str(name), safe="").replace(".", "%2E")


def constrained(variables: Variables, expression: str) -> Variables:
    """In the dataset's own order, which clients expect."""
    if "&" in expression:
        raise UsageError("selections are for sequences, and this dataset has none; give ranges such as time[0:1:9]")
    chosen = {}
    for part in filter(None, expression.split(",")):
        if not (match := _PROJECTION.fullmatch(part.strip())) or (name := unquote(match[1])) not in variables:
            raise UsageError(f"{part[:100]!r} is not a variable with ranges; there are {', '.join(variables)}")
        ranges = [list(map(int, each.split(":"))) for each in re.findall(r"[\d:]+", match[2])]
        variable = variables[name]
        steps = [each[1] if len(each) == 3 else 1 for each in ranges]
        if (
            len(ranges) > variable.ndim
            or 0 in steps
            or any(not each[0] <= each[-1] < size for each, size in zip(ranges, variable.shape, strict=False))
        ):
            raise UsageError(f"{part[:100]!r} lies outside the variable's shape, {list(variable.shape)}")
        chosen[name] = variable[
            tuple(slice(each[0], each[-1] + 1, step) for each, step in zip(ranges, steps, strict=True))
        ]
    return {name: chosen[name] for name in variables if name in chosen} or variables


def structure(variables: Variables, title: str) -> str:
    def shape(variable: xr.Variable) -> str:
        return "".join(f"[{_name(axis)} = {size}]" for axis, size in variable.sizes.items())

    lines = (f"    {_type(each.dtype)[0]} {_name(name)}{shape(each)};\n" for name, each in variables.items())
    return f"Dataset {{\n{''.join(lines)}}} {_name(title)};\n"


def attributes(variables: Variables, own: Mapping[Any, Any]) -> str:
    def block(name: str, facts: Mapping[Any, Any]) -> str:
        return f"    {name} {{\n{''.join(_attribute(*each) for each in facts.items())}    }}\n"

    def of(variable: xr.Variable) -> Mapping[Any, Any]:
        if _type(variable.dtype)[1]:
            return variable.attrs
        # Without its length, the NetCDF library cuts a text at 64 bytes.
        longest = max(map(len, _texts(variable)), default=0) or 1
        return variable.attrs | {"DODS.strlen": np.int32(longest)}

    blocks = "".join(block(_name(name), of(each)) for name, each in variables.items())
    return f"Attributes {{\n{blocks}{block('NC_GLOBAL', own)}}}\n"


def quoted(text: object) -> str:
    return '"' + str(text).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _attribute(name: str, value: object) -> str:
    values = np.atleast_1d(np.asarray(value))
    kind, wire = _type(values.dtype)
    texts = (repr(each).replace("nan", "NaN") for each in values.astype(wire).tolist()) if wire else map(quoted, values)
    return f"        {kind} {quote(name, safe='')} {', '.join(texts)};\n" * bool(values.size)


def _texts(variable: xr.Variable) -> list[bytes]:
    return [each if isinstance(each, bytes) else str(each).encode() for each in variable.values.ravel().tolist()]


def data(variables: Variables, title: str) -> Iterator[bytes]:
    yield f"{structure(variables, title)}Data:\n".encode()
    for variable in variables.values():
        count = variable.size.to_bytes(4) * bool(variable.ndim)
        if wire := _type(variable.dtype)[1]:
            yield count * 2
            flat = variable.values.ravel()
            yield from (flat[start : start + _BLOCK].astype(wire).tobytes() for start in range(0, len(flat), _BLOCK))
        else:
            yield count + b"".join(len(each).to_bytes(4) + each + bytes(-len(each) % 4) for each in _texts(variable))

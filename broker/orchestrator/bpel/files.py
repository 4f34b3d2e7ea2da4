"""A workflow's files: its own, and those that it names, however far."""

import os
import re
from contextlib import suppress
from pathlib import Path

from broker.formats import tree
from broker.formats.xsd import beside
from broker.model.errors import FormatError, NotFound, UsageError
from broker.model.workflow import Definition

MAX_BYTES = 20 << 20
_STYLESHEET = re.compile(r"""doXslTransform\s*\(\s*["']([^"']+)["']""")


def gathered(path: Path) -> Definition:
    """One that is named and absent is left for whatever needs it to complain of."""
    if not path.is_file():
        raise NotFound(f"there is no file, folder or shipped workflow {path}")
    found: dict[str, bytes] = {}
    pending = [main := beside("", path.absolute().as_posix().replace("%", "%25"))]
    while pending:
        if (name := pending.pop()) in found or not Path(name).is_file():
            continue
        if sum(map(len, found.values())) + Path(name).stat().st_size > MAX_BYTES:
            raise UsageError(f"a workflow's files hold at most {MAX_BYTES >> 20} MB")
        found[name] = Path(name).read_bytes()
        with suppress(FormatError):
            pending += (beside(name, each) for each in _named(tree.parse(found[name])) if "://" not in each)
    root = os.path.commonpath([Path(each).parent for each in found])
    short = {name: Path(name).relative_to(root).as_posix() for name in found}
    return Definition(short[main], {short[name]: content for name, content in found.items()})


def _named(root: tree.Element) -> list[str]:
    text = " ".join(root.itertext())
    attributes = root.xpath(
        "//*[local-name() = 'import' or local-name() = 'include' or local-name() = 'redefine']"
        "/@*[name() = 'location' or name() = 'schemaLocation' or name() = 'href']"
    )
    documents = re.findall(r"""document\(\s*["']([^"']+)["']""", " ".join(root.xpath("//@select")))
    return [*attributes, *_STYLESHEET.findall(text), *documents]

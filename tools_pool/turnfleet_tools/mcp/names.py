"""Names that the API accepts, for things that were named without it in mind."""

import hashlib
import re


def acceptable(name: str, longest: int) -> str:
    """The name itself if it will do. Else it is respelled, with a digest that keeps `a.b` apart from `a/b`."""
    respelled = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if respelled == name and 0 < len(name) <= longest:
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
    return f"{respelled[: longest - len(digest) - 1]}_{digest}"

"""One spelling for every local path and URI. Nothing here touches storage.

A location is a `str` from `canonical`: an absolute normalised local path, or a URI whose key is literal (never a
glob, never percent-decoded). A local name that is not UTF-8 is a percent-encoded `file://` URI, so every location is
valid text.
"""

import os
import posixpath
import re
from urllib.parse import quote_from_bytes, unquote_to_bytes

from sparkgenre.errors import InputError

AZURE_SCHEMES = ("abfs", "abfss", "wasb", "wasbs")

_URI = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://([^/]*)(.*)", re.DOTALL)
_FILE_URI = re.compile(r"file:(?://(?:localhost)?(?=/)|(?=/(?!/)))(.*)", re.DOTALL | re.IGNORECASE)
_HOST_AND_PORT = re.compile(r"(\[[0-9A-Fa-f:]+\]|[^:@]*)(:\d+)?")
_CONTAINER_AT_ACCOUNT = re.compile(r"[^:@]+@[^:@]+")
_SCHEME_ALIASES = {"s3a": "s3", "s3n": "s3"}
# Other words before ":/" may be folders in a manifest's relative path, as in "Live:/01.mp3".
_STORE_WITH_ONE_SLASH = re.compile(r"(s3[an]?|gc?s|abfss?|wasbs?|hdfs|viewfs|dbfs):/")
_ANY_SCHEME_WITH_ONE_SLASH = re.compile(r"([a-z][a-z0-9+.-]+):/")

Location = str | os.PathLike[str]  # as a caller gives it, before `canonical`


def canonical(text: Location) -> str:
    """Spell a path or URI the one way. Symbolic links are not resolved."""
    text = os.fspath(text)
    if not text or "\0" in text:
        raise InputError("A path is empty or holds a null character.")
    if file_uri := _FILE_URI.fullmatch(text):
        return from_os_path(_normalise(unquote_to_bytes(_encode(file_uri[1]))))
    if text.startswith("dbfs:/"):
        raise InputError("dbfs: cannot be read. Give its mount, such as /Volumes/... or /dbfs/..., or the store's URI.")
    if uri := _URI.fullmatch(text):
        return _canonical_uri(uri[1].lower(), uri[2], uri[3])
    if short := _ANY_SCHEME_WITH_ONE_SLASH.match(text):
        raise InputError(
            f"A URI starts with '{short[1]}://'. One slash is missing, as when a URI goes through pathlib. "
            "For a local folder of that name, put './' first."
        )
    return from_os_path(_normalise(os.path.abspath(os.path.expanduser(_encode(text)))))


def is_absolute(text: str) -> bool:
    """Whether `text`, as a user wrote it, names a place without a folder to start from."""
    return text.startswith(("/", "~/")) or any(form.match(text) for form in (_URI, _FILE_URI, _STORE_WITH_ONE_SLASH))


def is_local(location: str) -> bool:
    return location.startswith(("/", "file://"))


def os_path(location: str) -> bytes:
    """A local location as the operating system's functions take it, whatever the locale."""
    return unquote_to_bytes(location.removeprefix("file://")) if location.startswith("file://") else _encode(location)


def from_os_path(path: bytes) -> str:
    """The location of an absolute, normalised local path."""
    try:
        return path.decode()
    except UnicodeDecodeError:
        return "file://" + quote_from_bytes(path)


def join(location: str, *names: str) -> str:
    """The location of `names` below a folder. A name may hold `/` and `..`."""
    if is_local(location):
        return from_os_path(_normalise(b"/".join([os_path(location), *map(_encode, names)])))
    return canonical("/".join([location, *names]))


def parent(location: str) -> str:
    """The folder that holds `location`. The top of a disk or a bucket is its own parent."""
    return join(location, "..")


def relative(location: str, root: str) -> str:
    """The names that lead from `root` to `location`, such that `join(root, them)` is `location`.

    Raises `ValueError` if `location` is not below `root`. Bytes that are not UTF-8 come back as surrogates.
    """
    path, folder = (name_text(os_path(each)) if is_local(each) else each for each in (location, root))
    prefix = folder.rstrip("/") + "/"
    if not (path + "/").startswith(prefix):
        raise ValueError(f"{location} is not below {root}")
    return path[len(prefix) :]


def prefixes(folder: str) -> tuple[str, str]:
    """How the locations below `folder` begin: most of them, and those whose names are not UTF-8."""
    encoded = "file://" + quote_from_bytes(os_path(folder)) if is_local(folder) else folder
    return folder.rstrip("/") + "/", encoded.removesuffix("/") + "/"


def split_uri(location: str) -> tuple[str, str, str]:
    """The scheme, the authority and the key of a remote location. The key is empty or starts with a slash."""
    uri = _URI.fullmatch(location)
    assert uri, "a local location has no scheme"
    _check_authority(uri[1], uri[2])
    return uri[1], uri[2], uri[3]


def _encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def name_text(path: bytes) -> str:
    return path.decode(errors="surrogateescape")


def _normalise(path: bytes) -> bytes:
    return posixpath.normpath(b"/" + path.lstrip(b"/"))  # normpath keeps two leading slashes


def _canonical_uri(scheme: str, authority: str, key: str) -> str:
    scheme = _SCHEME_ALIASES.get(scheme, scheme)
    _check_authority(scheme, authority)
    try:
        key = _normalise(key.encode()).decode()
    except UnicodeEncodeError:
        raise InputError(f"A {scheme}:// URI holds a name that is not UTF-8.") from None
    return f"{scheme}://{authority}{key.rstrip('/')}"


def _check_authority(scheme: str, authority: str) -> None:
    """Refuse a URI that cannot be read or may hold a secret. Messages never repeat it."""
    if scheme in ("http", "https"):
        raise InputError("Web addresses cannot be read. Give a path, or a URI such as s3://bucket/key.")
    if scheme == "file":
        raise InputError("A file URI has three slashes and no host, as in file:///music/track.mp3.")
    if scheme in ("s3", "gs", "gcs") and not authority:
        raise InputError(f"The URI must name a bucket, as in {scheme}://bucket/music.")
    is_azure_container = scheme in AZURE_SCHEMES and _CONTAINER_AT_ACCOUNT.fullmatch(authority)
    if not (is_azure_container or _HOST_AND_PORT.fullmatch(authority)) or (scheme == "s3" and ":" in authority):
        raise InputError(
            f"A {scheme}:// URI holds credentials, which would end up in logs and tables. "
            "Take them out, and supply them through the environment, a profile or a role."
        )

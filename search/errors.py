"""The error for work that could not be finished, and keeping passwords out of what we print or store."""

import errno
import os
import re
from urllib.parse import unquote

DISK_FULL = "The disk is full. Free some space (see `cholec cache`), then run the same command to resume."
_SERVER_VARIABLES = ("MLFLOW_TRACKING_URI", "CHOLEC_STORAGE_URL")
_LOGIN = re.compile(r"(?<=://)[^\s/]*@")
_PASSWORD_OPTION = re.compile(r"(?<=password=)[^\s&]+", re.IGNORECASE)


def without_secrets(text: str) -> str:
    """Return `text` without the user name and password of any address in it."""
    for variable in _SERVER_VARIABLES:
        # A password that was typed unescaped may hold slashes or spaces, which the general pattern would stop at.
        login, at_sign, _ = os.environ.get(variable, "").partition("://")[2].rpartition("@")
        if at_sign and ":" in login:
            text = text.replace(f"{login}@", "").replace(f"{unquote(login)}@", "")
    return _PASSWORD_OPTION.sub("***", _LOGIN.sub("", text))


def one_line(error: BaseException, limit: int = 400) -> str:
    """Return a library's `error` as one line of at most `limit` characters, without secrets."""
    return " ".join(without_secrets(str(error)).split())[:limit]


def is_disk_full(error: BaseException) -> bool:
    """Return whether `error` says that the disk, or the user's quota on it, is full."""
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class SearchError(RuntimeError):
    """The input was sound, but the work failed. The message names the cause and the remedy."""

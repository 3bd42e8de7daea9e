"""From bytes to text, for tables and study files."""

import codecs

import webencodings


def decode_text(content: bytes, encoding: str = "utf-8") -> str:
    """A byte order mark overrides `encoding`. Raises UnicodeError for invalid bytes."""
    default = webencodings.Encoding(encoding, codecs.lookup(encoding))
    text: str = webencodings.decode(content, default, errors="strict")[0]
    return text

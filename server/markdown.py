"""Rendering of a study's Markdown. Raw HTML in the source is escaped."""

from markdown_it import MarkdownIt

_RENDERER = MarkdownIt("commonmark", {"html": False})


def to_html(text: str) -> str:
    return str(_RENDERER.render(text))

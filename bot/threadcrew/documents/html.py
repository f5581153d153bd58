"""A web page as Markdown."""

from threadcrew.core.errors import Refusal


def to_markdown(page: str, url: str | None = None) -> str:
    """Its links are relative to `url`. A long page takes a while, so not on the bot's event loop."""
    from html_to_markdown import ConversionError, ConversionOptions, convert

    options = ConversionOptions(skip_images=True, extract_metadata=False, compact_tables=True, base_url=url)
    try:
        return convert(page, options).content or ""
    except ConversionError as error:
        raise Refusal(f"The page is not readable HTML. {error}") from None

"""Output formats that the benchmarks share."""


def print_table(headers, rows):
    """Print a Markdown table."""
    for row in (headers, ["---"] * len(headers), *rows):
        print("|", " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in row), "|")
    print(flush=True)


def format_row_name(name, description):
    return f"`{name}`, {description}" if description else f"`{name}`"

"""Length limits for tool results."""

from collections.abc import Iterable

from pd_gym.errors import ToolError

MAX_PAGE_LENGTH = 12_000
"""Characters in one part of a page, a file or a list."""
MAX_LINE_LENGTH = 2_000


def paginate_lines(lines: Iterable[str]) -> list[list[str]]:
    """Split `lines` into parts of at most `MAX_PAGE_LENGTH` characters, truncating long lines."""
    parts: list[list[str]] = [[]]
    part_length = 0
    for line in lines:
        if len(line) > MAX_LINE_LENGTH:
            line = f"{line[:MAX_LINE_LENGTH]} [and {len(line) - MAX_LINE_LENGTH} more characters]"
        if part_length + len(line) > MAX_PAGE_LENGTH:
            parts.append([])
            part_length = 0
        parts[-1].append(line)
        part_length += len(line) + 1
    return parts


def format_page(lines: Iterable[str], part_number: int) -> str:
    """Return part `part_number` (1-based) of `lines`, with a footer if there are several parts."""
    parts = paginate_lines(lines)
    if not 1 <= part_number <= len(parts):
        raise ToolError(f"the page has parts 1 to {len(parts)}")
    text = "\n".join(parts[part_number - 1])
    if len(parts) > 1:
        text += f"\n[part {part_number} of {len(parts)}; observe with a part's number as `text`]"
    return text

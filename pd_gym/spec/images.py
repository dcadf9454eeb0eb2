"""Screenshots in messages. A tool result cannot contain one, so a user message follows it."""

import base64
from collections.abc import Callable, Mapping

from pd_gym.spec.run import Message

TOKENS_PER_IMAGE = 1400
"""The approximate token count of one screenshot."""
DATA_URL_PREFIX = "data:image/jpeg;base64,"


def encode_data_url(jpeg: bytes) -> str:
    return DATA_URL_PREFIX + base64.b64encode(jpeg).decode()


def encode_screenshots(screenshots: Mapping[str, bytes]) -> dict[str, str]:
    return {name: encode_data_url(jpeg) for name, jpeg in screenshots.items()}


def decode_data_url(url: str) -> bytes:
    return base64.b64decode(url.removeprefix(DATA_URL_PREFIX))


def build_screenshot_message(urls: Mapping[str, str]) -> Message:
    """Return a user message with each screenshot after the name of its window."""
    parts: list[Message] = []
    for name, url in urls.items():
        parts.append({"type": "text", "text": f"`{name}` now:"})
        parts.append({"type": "image_url", "image_url": {"url": url}})
    return {"role": "user", "content": parts}


def get_image_urls(message: Message) -> list[str]:
    """Return the image URLs of a user message. A model's message never has any."""
    content = message.get("content")
    if message["role"] != "user" or not isinstance(content, list):
        return []
    return [part["image_url"]["url"] for part in content if "image_url" in part]


def replace_image_parts(message: Message, create_part: Callable[[str], Message]) -> Message:
    """Return `message` with each image replaced by `create_part(url)`."""
    if not get_image_urls(message):
        return message
    parts = [
        create_part(part["image_url"]["url"]) if "image_url" in part else part
        for part in message["content"]
    ]
    return {**message, "content": parts}


def replace_image_urls(message: Message, map_url: Callable[[str], str]) -> Message:
    """Return `message` with each image URL replaced by `map_url(url)`."""
    return replace_image_parts(
        message, lambda url: {"type": "image_url", "image_url": {"url": map_url(url)}}
    )

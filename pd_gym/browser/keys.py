"""Key chords such as `Control+Enter`, as DevTools key events."""

from typing import Any

from pd_gym.errors import ToolError, suggest_nearest_name

_MODIFIER_BITS = {"Alt": 1, "Control": 2, "Meta": 4, "Shift": 8}
_VIRTUAL_KEY_CODES = {
    "Backspace": 8, "Tab": 9, "Enter": 13, "Shift": 16, "Control": 17, "Alt": 18, "Escape": 27,
    "Space": 32, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36, "ArrowLeft": 37,
    "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40, "Insert": 45, "Delete": 46, "Meta": 91,
    **{f"F{key_code}": 111 + key_code for key_code in range(1, 13)},
}  # fmt: skip
_KEY_TEXTS = {"Enter": "\r", "Space": " "}


def build_key_events(chord: str) -> list[dict[str, Any]]:
    *modifier_names, key = chord[:-1].split("+")
    key += chord[-1:]
    for name in modifier_names:
        if name not in _MODIFIER_BITS:
            raise ToolError(
                f"unknown modifier {name!r}; {suggest_nearest_name(name, _MODIFIER_BITS)}"
            )
    if key in _VIRTUAL_KEY_CODES:
        code, key_code = key, _VIRTUAL_KEY_CODES[key]
    elif len(key) == 1 and key.isascii() and key.isalnum():
        code, key_code = ("Digit" if key.isdigit() else "Key") + key.upper(), ord(key.upper())
        key = key.upper() if "Shift" in modifier_names else key
    elif len(key) == 1:
        code, key_code = "", 0
    else:
        raise ToolError(f"unknown key {key!r}; {suggest_nearest_name(key, _VIRTUAL_KEY_CODES)}")
    modifiers = sum(_MODIFIER_BITS[name] for name in set(modifier_names))
    text = "" if modifiers & 7 else _KEY_TEXTS.get(key, key if len(key) == 1 else "")
    event = {
        "key": " " if key == "Space" else key,
        "code": code,
        "windowsVirtualKeyCode": key_code,
        "modifiers": modifiers,
    }
    key_down = {**event, "type": "keyDown" if text else "rawKeyDown", "text": text}
    return [key_down, {**event, "type": "keyUp"}]

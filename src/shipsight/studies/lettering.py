"""Users' names as labels in figures: in fonts that have their letters, short, and never two alike."""

from contextlib import suppress

from matplotlib import font_manager


def fonts_for(text: str) -> tuple[list[str], set[str]]:
    """Font families that together have the text's letters, and the letters that no font on this machine has."""
    families, missing = [], set(text)
    fonts = [font for font in font_manager.fontManager.ttflist if font.style == "normal" and font.weight == 400]
    for font in sorted(fonts, key=lambda font: (font.name != "DejaVu Sans", "Sans" not in font.name, font.name)):
        # The Last Resort font has every letter, as a box.
        if missing and not font.name.startswith("Last Resort"):
            with suppress(OSError, RuntimeError):  # matplotlib's list may outlive a font.
                face = font_manager.get_font(font.fname)
                if found := {letter for letter in missing if face.get_char_index(ord(letter))}:
                    families.append(font.name)
                    missing -= found
    return list(dict.fromkeys(["DejaVu Sans", *families])), missing


def numbered(names: list[str], missing: set[str], most: int) -> list[str]:
    """The page has each whole name under its number, which stands alone for one that can't be drawn."""

    def short(name: str) -> str:
        return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"

    return [str(number) if missing & set(name) else f"{number}. {short(name)}" for number, name in enumerate(names, 1)]

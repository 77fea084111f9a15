"""Builds HTML and SVG as a tree, so that no name from a model can ever be read as markup."""

from __future__ import annotations

from xml.etree.ElementTree import Element

from onnx_mend.report.text import printable


def element(tag: str, *children: Element | str | None, **attributes: object) -> Element:
    """An element. `class_` is `class`, other underscores are hyphens, and None is left out."""
    names = {name.rstrip("_").replace("_", "-"): value for name, value in attributes.items()}
    parent = Element(tag, {name: printable(str(value)) for name, value in names.items()})
    for child in children:
        if isinstance(child, Element):
            parent.append(child)
        elif child is not None and len(parent):
            parent[-1].tail = (parent[-1].tail or "") + printable(child)
        elif child is not None:
            parent.text = (parent.text or "") + printable(child)
    return parent

"""Turns a drawing on matplotlib axes into SVG that can stand inside a page."""

from collections.abc import Callable
from io import BytesIO
from threading import Lock
from xml.etree import ElementTree

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

_STYLE = {
    "svg.fonttype": "none",
    "font.size": 10,
    "text.parse_math": False,
    "axes.edgecolor": "#aab2c0",
    "axes.labelcolor": "#566072",
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    # Given a place, matplotlib need not measure the ticks to find one.
    "axes.titley": 1.0,
    "grid.color": "#e6e9ef",
    "xtick.color": "#aab2c0",
    "xtick.labelcolor": "#566072",
    "ytick.labelcolor": "#566072",
    "ytick.left": False,
    "ytick.major.pad": 2,
}
# matplotlib's settings belong to the whole process, and it is not thread-safe.
_DRAWING = Lock()


def inline_svg(description: str, draw: Callable[[Axes], None]) -> Markup:
    """`description` is read out in place of the picture, and must differ between a page's charts."""
    buffer = BytesIO()
    with _DRAWING, style.context(["default", {**_STYLE, "svg.hashsalt": description}]):
        figure = Figure(figsize=(4.4, 3.1))
        axes = figure.add_axes((0.135, 0.155, 0.815, 0.77))
        axes.xaxis.set_label_coords(0.5, -0.13)
        axes.yaxis.set_label_coords(-0.125, 0.5)
        draw(axes)
        FigureCanvasSVG(figure).print_svg(  # type: ignore[no-untyped-call]
            buffer, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    svg = ElementTree.fromstring(buffer.getvalue())
    for element in svg.iter():
        _fit_for_html(element)
    for definitions in svg.findall("defs[style]"):
        svg.remove(definitions)
    svg.attrib = {
        "viewBox": svg.attrib["viewBox"],
        "class": "chart",
        "role": "img",
        "aria-label": description,
    }
    return Markup(ElementTree.tostring(svg, encoding="unicode"))


def _fit_for_html(element: ElementTree.Element) -> None:
    """Drops namespaces and repeated ids. Styles, which the page's policy forbids, become attributes."""
    element.tag = element.tag.rpartition("}")[2]
    attributes = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
    for declaration in attributes.pop("style", "").split(";"):
        name, _, value = declaration.partition(":")
        if value and name.strip() != "font-family":
            attributes[name.strip()] = value.strip()
    if element.tag == "g":
        attributes.pop("id", None)
    element.attrib = attributes

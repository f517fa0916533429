"""Labels that need escaping, and reading text back from an SVG."""

from xml.etree import ElementTree

SPECIAL_LABELS = [
    *("a<b", "x->y", "a|b", '"q"', r"\N", "back\\", "∂L/∂w", "</script>", "<!--", "a&amp;b", "]]>"),
    *("`*x*`", "$x_{1}$ %#~^", r"\input{x}", "é λ 梯度", "<B></B>"),
]


def extract_svg_texts(figure):
    """Return the content of each text element in the SVG of `figure`."""
    svg = ElementTree.fromstring(figure._repr_svg_())
    return [
        node.text.replace("\xa0", " ").strip() for node in svg.iterfind(".//{*}text") if node.text
    ]

"""What a report loses on paper."""

import io
from pathlib import Path

from pypdf import PdfReader

# A4 less its margins, in CSS pixels.
WIDTH = 703

# The cells that reach beyond the paper, and the words that are broken across lines.
_FAULTS = """() => [...document.querySelectorAll("th, td")].flatMap(cell => {
    const faults = cell.getBoundingClientRect().right > innerWidth + 1 ? [cell.innerText] : [];
    for (const node of [...cell.childNodes].filter(node => node.nodeType == Node.TEXT_NODE))
        for (const word of node.data.matchAll(/[a-z]{3,}/gi)) {
            const range = new Range();
            range.setStart(node, word.index);
            range.setEnd(node, word.index + word[0].length);
            if (new Set([...range.getClientRects()].map(box => Math.round(box.top))).size > 1) faults.push(word[0]);
        }
    return faults;
})"""


def lost_in_print(page, report):
    """The cells that are cut off or broken, or whose words are not in the PDF."""
    page.set_content(Path(report).read_text())
    page.emulate_media(media="print")
    page.set_viewport_size({"width": WIDTH, "height": 1000})
    pages = PdfReader(io.BytesIO(page.pdf(prefer_css_page_size=True))).pages
    printed = (
        "".join("".join(one.extract_text() for one in pages).casefold().split())
        .replace("\ufb01", "fi")
        .replace("\ufb02", "fl")
    )
    words = {word for text in page.locator("th, td").all_inner_texts() for word in text.casefold().split()}
    return [*page.evaluate(_FAULTS), *(word for word in words if word not in printed.replace("\ufb00", "ff"))]

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from onnx_mend import RepairError, repair
from tests.driver.samples import YOLOS, saved, unsettled, zeroed
from tests.support import parse

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files
    --window-size=1280,900 --dump-dom""".split()  # noqa: SIM905
NODE = '</title></svg><img src=x onerror="document.title=1"><b id="injected">&amp;'
INPUT = "<script>document.title=2</script>"

# The report allows no script, so a page around it does the looking.
INSPECTOR = """<pre id="found"></pre>
<iframe src="report.html" width="1200" height="800" onload="inspect(this.contentDocument)"></iframe>
<script>
function inspect(page) {
  const all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const place = node => node.getBoundingClientRect();
  const overlap = (a, b) =>
      a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
  const inside = (a, b) =>
      a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const boxes = all("svg rect").map(place);
  found.textContent = JSON.stringify({
    title: page.title,
    text: page.body.innerText,
    foreign: all("script, img, #injected, [src], [href]").length,
    fetched: page.defaultView.performance.getEntriesByType("resource").length,
    styled: page.defaultView.getComputedStyle(page.body).maxWidth != "none",
    too_wide: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    overlaps: boxes.filter((a, i) => boxes.some((b, j) => i < j && overlap(a, b))).length,
    spilt: all(".box text").filter(t => t.textContent
        && !inside(place(t), place(t.parentNode.querySelector("rect")))).length,
    pictures: all("svg").map(svg => all(".box", svg).map(box =>
        [box.classList[1], box.querySelector("title").textContent])),
  });
}
</script>"""


class Findings(HTMLParser):
    found = None

    def handle_data(self, data):
        if self.lasttag == "pre" and self.found is None:
            self.found = json.loads(data)


@pytest.fixture
def browse(tmp_path):
    """What Chromium makes of tmp_path/report.html."""
    if CHROMIUM is None and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH")
    assert CHROMIUM is not None, "CI needs chromium on PATH"

    def look():
        (tmp_path / "inspector.html").write_text(INSPECTOR)
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = [*FLAGS, f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * is_root]
        command = [CHROMIUM, *flags, (tmp_path / "inspector.html").as_uri()]
        parser = Findings()
        parser.feed(subprocess.check_output(command, encoding="utf-8", timeout=180))
        return parser.found

    return look


def titles(picture, role):
    return [title for kind, title in picture if kind == role]


def test_the_pictures_show_the_repair_and_its_evidence(browse, tmp_path):
    result = repair(YOLOS, report=tmp_path / "report.html")
    first, page = result.repairs[0], browse()
    before, after = page["pictures"][:2]
    for picture in (before, after):
        assert titles(picture, "site")[0].startswith(f"Resize {first.node}")
        assert first.forced_by in titles(picture, "evidence")[0]
        assert "pixel_values" in titles(picture, "origin")[0]
    assert any("0, 0]" in title for title in titles(before, "removed"))
    assert any("height//16" in title for title in titles(after, "added"))
    for shown in (first.message, *(it.name for it in (*result.checks, *result.timings))):
        assert shown in page["text"]
    assert page["styled"]
    assert [page[fault] for fault in ("overlaps", "spilt", "too_wide", "fetched")] == [0] * 4


def test_names_that_hold_html_stay_text(browse, tmp_path):
    model = zeroed()
    model.graph.name = model.graph[0].name = NODE
    model.graph.inputs[0].name = INPUT
    model.graph[1].name = "<!--" + "long" * 200
    repair(model, report=tmp_path / "report.html", verify=False)
    page = browse()
    assert page["title"] == f"onnx-mend: {NODE}"
    assert NODE in page["text"]
    assert INPUT in page["text"]
    assert NODE in titles(page["pictures"][0], "site")[0]
    assert [page[fault] for fault in ("foreign", "fetched", "spilt", "too_wide")] == [0] * 4


def test_a_refusal_has_a_report_too(tmp_path):
    with pytest.raises(RepairError):
        repair(saved(unsettled(), tmp_path / "m.onnx"), report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("<svg") == 1
    assert "Not repaired" in page
    assert "--set" in page


def test_risky_assumptions_come_first_with_their_rivals(tmp_path):
    model = parse("g (float[6] x) => (float[2,3] y) { y = Reshape(x, to) }", to=[2, 3])
    repair(model, input_shapes={"x": ["n"]}, assume="likeliest", report=tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<h2>Assumptions that could change results</h2>" in page.partition("<article>")[0]
    assert "Rivals: fixed-grid: [2, n//2]" in page
    assert "verified at the sample alone" in page

"""The dump's page for a training step of ResNet-50, in Chromium."""

import html
import json
import re
import subprocess

import torch
import torch.nn.functional as F
import torchvision

import torch_wick

# Runs after the page's own script, and leaves what it saw in the title.
PROBE = """<script>
const frames = [...document.querySelectorAll(".box rect")].map((r) => r.getBoundingClientRect());
const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
find("#search").value = "max_pool2d";
find("#search").dispatchEvent(new KeyboardEvent("keydown", { key: "Enter" }));
showChoice();
const chosen = find(".box.selected");
document.title = JSON.stringify({
  boxes: frames.length,
  overlaps: frames.filter((a, i) => frames.slice(0, i).some((b) => meet(a, b))).length,
  spills: graph.boxes.filter((box) => box.element.getBBox().width > box.width + 1).length,
  width: graph.width,
  labels: [...new Set([...document.querySelectorAll(".label")].map((label) => label.textContent))],
  chosen: chosen.textContent,
  isInSight: meet(chosen.getBoundingClientRect(), find("main").getBoundingClientRect()),
  panel: find("aside").textContent,
  requests: performance.getEntriesByType("resource").length,
});
</script>"""


def test_the_page_of_a_training_step_is_readable(tmp_path, monkeypatch):
    model = torchvision.models.resnet50().to("wick")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    images, labels = torch.randn(2, 3, 64, 64).to("wick"), torch.tensor([1, 2]).to("wick")
    torch_wick.sync()
    monkeypatch.setenv("WICK_DUMP", str(tmp_path))
    F.cross_entropy(model(images), labels).backward()
    optimizer.step()

    page = max(tmp_path.glob("*/index.html"), key=lambda path: path.stat().st_size)
    probed = page.with_name("probed.html")
    probed.write_text(page.read_text() + PROBE)
    # Chromium's sandbox does not start for root, as whom containers run.
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    browser += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=1400,900", "--dump-dom"]
    dom = subprocess.run([*browser, probed.as_uri()], capture_output=True, text=True, check=True)
    seen = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom.stdout, re.DOTALL)[1]))

    assert seen["boxes"] > 300
    assert seen["overlaps"] == seen["spills"] == seen["requests"] == 0
    assert seen["width"] < 3000
    assert "f32[2,16,16,256]" in seen["labels"]
    assert "max_pool2d" in seen["chosen"]
    assert seen["isInSight"]
    assert "Assembly" in seen["panel"]

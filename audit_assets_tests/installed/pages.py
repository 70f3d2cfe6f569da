"""What the browser tests and the pictures share: faults for the demo, and ways through the UI."""

import re
import subprocess
from pathlib import Path

README = Path(__file__).parents[2] / "README.md"
_COLORS = """nodes => nodes.map(node => {
    const box = node.querySelector('[class*=minimalAssetNodeBox]');
    const [red, green, blue] = getComputedStyle(box).borderColor.match(/\\d+/g).map(Number);
    return red > 2 * green ? 'red' : green > 1.3 * Math.max(red, blue) ? 'green' : 'other';
})"""


def land_a_bad_file(data):
    """Do as the README says: copy the newest orders, with a status that nobody declared."""
    block = re.search(r"```sh\n([^`]*synthetic_demo_[^`]*)```", README.read_text())[1]
    lines = [line for line in block.splitlines() if not line.startswith(("make", "rm "))]
    subprocess.run(["sh", "-ec", "\n".join(lines)], cwd=data.parent, check=True)
    (bad,) = data.glob("landing/orders/*_try.csv")
    return bad


def land_an_odd_day(data):
    """Send the newest customers again, with neither postcode nor state."""
    newest = max(data.glob("landing/customers/*.csv"))
    header, *rows = newest.read_text().splitlines()
    emptied = [row.split(",")[0] + "," * header.count(",") for row in rows]
    newest.with_stem(f"{newest.stem}_again").write_text("\n".join([header, *emptied]))


def see(page, *texts):
    for text in texts:
        page.get_by_text(text).filter(visible=True).first.wait_for()


def open_graph(page, address):
    layers = ("bronze", "silver", "gold", "release")
    page.goto(f"{address}/asset-groups?expanded={','.join(f'global@global:{n}' for n in layers)}")
    page.get_by_text("fact_orders").first.wait_for()


def wait_for_colors(page, **counts):
    """Wait until the graph has so many assets of each color."""
    wanted = sorted(color for color, count in counts.items() for _ in range(count))
    for _ in range(360):
        found = sorted(page.locator("[class*=minimalAssetNodeContainer]").evaluate_all(_COLORS))
        if found == wanted:
            return
        page.wait_for_timeout(500)
    raise AssertionError(f"The graph has {found}.")


def follow(page, address, part):
    """Follow the link that has this in its address, in the same tab."""
    page.goto(address + page.locator(f'a[href*="{part}"]').first.get_attribute("href"))


def launch(page, line):
    """Type a line over the last one of the Launchpad's config, and launch."""
    page.locator(".CodeMirror-line", has_text=re.compile(r"^\w+:")).last.click()
    for key in ("End", "Shift+Home"):
        page.keyboard.press(key)
    page.keyboard.insert_text(line)
    page.wait_for_timeout(1500)  # The editor hands its text on after a pause.
    page.get_by_role("button", name="Launch Run").click()

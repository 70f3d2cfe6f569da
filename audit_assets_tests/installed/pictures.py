"""Remake docs/images from the demo: python -m audit_assets_tests.installed.pictures"""

import sys
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from audit_assets_tests.installed.browser import new_page, open_browser, serving
from audit_assets_tests.installed.pages import land_a_bad_file, open_graph
from audit_assets_tests.workspace import Workspace

IMAGES = Path(__file__).parents[2] / "docs" / "images"


def save(page, name, **options):
    picture = Image.open(BytesIO(page.screenshot(**options))).convert("RGB")
    small = picture.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE)
    small.save(IMAGES / f"{name}.png", optimize=True)


def save_report(workspace, browser, name, height):
    page = new_page(browser, 1120, height)
    page.goto(Path(workspace.command("report").stdout.strip()).as_uri())
    save(page, name)


def main():
    IMAGES.mkdir(exist_ok=True)
    with TemporaryDirectory() as folder, open_browser() as browser:
        workspace = Workspace(Path(folder))
        assert workspace.command("demo").returncode == 0
        save_report(workspace, browser, "report", 980)
        land_a_bad_file(workspace.data.root)
        assert workspace.command("run").returncode == 1
        save_report(workspace, browser, "report-blocked", 750)
        dev = [sys.executable, "-m", "audit_assets", "dev"]
        with serving(dev, workspace.root, workspace.environment()) as address:
            page = new_page(browser, 1400, 800)
            page.goto(f"{address}/assets/bronze/orders?view=checks&checkDetail=contract")
            page.get_by_text("Hide navigation").click()
            page.get_by_text("status: lost").first.wait_for()
            page.wait_for_timeout(3000)  # icons arrive after the text
            save(page, "dagster-check")
            page.set_viewport_size({"width": 2500, "height": 1650})  # A smaller one hides checks.
            open_graph(page, address)
            page.wait_for_timeout(12000)  # Each asset's state arrives after the graph.
            save(page, "dagster", clip={"x": 390, "y": 130, "width": 1400, "height": 1440})


if __name__ == "__main__":
    main()

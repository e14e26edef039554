"""Show and print a page in Chromium and Firefox, with nothing fetched from any network."""

import contextlib
import html
import json
import os
import re
import shutil
import subprocess

from playwright.sync_api import expect, sync_playwright

from tests.conftest import need

PROGRAMS = {"chromium": ["chromium"], "firefox": ["firefox-esr", "firefox"]}
_MEASURE = """[...document.querySelectorAll("iframe")].map(({contentDocument: page}) => {
    const root = page.documentElement;
    const parts = page.querySelectorAll("td, h1, li, dd, .value");
    const edges = [...parts].map(part => part.getBoundingClientRect());
    const width = selector => page.querySelector(selector).getBoundingClientRect().width;
    return {overflow: Math.max(root.scrollWidth, ...edges.map(e => e.right)) - root.clientWidth,
      charts: [...page.querySelectorAll(".curve svg")].filter(own => own.clientHeight > 80).length,
      key_figures: page.querySelector(".key-figures").getBoundingClientRect().bottom,
      bar_width: width(".large .track") / root.clientWidth,
      height: root.scrollHeight}})"""
# Firefox has no switch for background networking, so each of its services is turned off.
_FIREFOX_PREFERENCES = {
    "browser.dom.window.dump.enabled": True,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.safebrowsing.update.enabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}


def _program(browser):
    found = next(filter(None, map(shutil.which, PROGRAMS[browser])), None)
    need(found, f"{browser} on the PATH")
    return found


def _run(command, folder):
    environment = os.environ | {"HOME": str(folder), "MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)
    return done.stdout


def chromium(page, folder, *options):
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    arguments = [f"--{flag}" for flag in flags.split()]
    arguments += ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'chromium'}"]
    return _run([_program("chromium"), *arguments, *options, page.as_uri()], folder)


@contextlib.contextmanager
def driven():
    """Yield a page of a laptop's size. Chromium can reach nothing but this machine."""
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--disable-quic"]
    expect.set_options(timeout=30_000)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=_program("chromium"), args=arguments)
        yield browser.new_page(viewport={"width": 1366, "height": 768})


def firefox(page, folder):
    """Return what the page dumps. Taking a screenshot makes Firefox quit once the page is shown."""
    (profile := folder / "firefox").mkdir(exist_ok=True)
    lines = (f'user_pref("{n}", {json.dumps(v)});' for n, v in _FIREFOX_PREFERENCES.items())
    (profile / "user.js").write_text("\n".join(lines), encoding="utf-8")
    arguments = ["--headless", "--no-remote", "--profile", profile, "--window-size=1300,900"]
    shot = ["--screenshot", folder / "firefox.png"]
    return _run([_program("firefox"), *arguments, *shot, page.as_uri()], folder)


def measured(browser, report, folder, *widths):
    """Show the page in a frame of each width, and return what a script there measures."""
    source = html.escape(report.read_text(encoding="utf-8"))
    frames = "".join(f'<iframe width={w} height=800 srcdoc="{source}"></iframe>' for w in widths)
    script = f"""onload = () => {{
        document.title = "SEEN" + JSON.stringify({_MEASURE});
        window.dump?.(document.title + "\\n")}}"""
    page = folder / "frames.html"
    page.write_text(f"<meta charset=utf-8>{frames}<script>{script}</script>", encoding="utf-8")
    shown = firefox(page, folder) if browser == "firefox" else chromium(page, folder, "--dump-dom")
    return json.loads(re.search(r"SEEN(\[.*?\])", shown)[1])


def printed(report, folder):
    chromium(report, folder, "--no-pdf-header-footer", f"--print-to-pdf={folder / 'report.pdf'}")
    return folder / "report.pdf"

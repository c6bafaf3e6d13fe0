"""A reviewer's way through a report that has warnings and errors, in a browser."""

import re

import pytest
from playwright.sync_api import expect

from keymoat.review.paths import short_names, without_folders
from support.browser import go_to, report_of
from support.tools import KEYMOAT_CC, refusal

pytestmark = pytest.mark.xdist_group("browser")

LONG = "a_name_that_is_far_too_long_for_its_column_" * 2
STEPS = "".join(
    f"void step{n}(int at) {{\n  char part{n}[8];\n  part{n}[at] = {key}[at];\n}}\n"
    for n, key in enumerate(["first", "second"] * 120)
)
PROGRAM = f"""\
#include <string.h>
#include <unistd.h>
char first[16], second[16], shown[16];
void vendor_seal(char *);
{STEPS}
void {LONG}(char *from, int size) {{ getpid(), getpid(), write(1, from, size), getpid(); }}
int parse(void) {{
  char packet[16];
  return read(0, packet, 16) && first[packet[0]] == second[1];
}}
void unused(char *never) {{
#pragma tainter cryptotag(never, one)
}}
int main(int argc, char **argv) {{
#pragma tainter cryptotag(first, one)
#pragma tainter cryptotag(second, two)
  {" ".join(f"step{n}(argc);" for n in range(240))}
  {LONG}(argc ? second : argv[0], 16);
  memcpy(shown, first, argc);
  vendor_seal(first);
  return parse();
}}
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """Every file is named by its absolute path."""
    folder = tmp_path_factory.mktemp("builder")
    (folder / "src").mkdir()
    (folder / "src/main.c").write_text(PROGRAM)
    (folder / "tags.toml").write_text('\n[[publictag]]\nvariable = "shown"\n')
    flags = [f"--keymoat-tags={folder}/tags.toml", "-Wl,--unresolved-symbols=ignore-all"]
    assert "has no model" in refusal(KEYMOAT_CC, "-w", folder / "src/main.c", *flags, cwd=folder)
    return folder / "a.out.keymoat"


@pytest.fixture(scope="module")
def opened(results):
    with report_of(results) as page:
        yield page, page.url


@pytest.fixture
def page(opened):
    page, start = opened
    page.goto(start)
    return page


def column(page, title):
    titles = page.locator("th div").all_text_contents()
    return page.locator(f"tbody td:nth-child({titles.index(title) + 1})").all_text_contents()


def first_in_view(page):
    return page.evaluate("""() => {
      const top = document.querySelector("header").getBoundingClientRect().bottom + 2;
      const all = [...document.querySelectorAll("tbody tr, .line")];
      return all.find(each => each.getBoundingClientRect().bottom > top).textContent;
    }""")


def test_warnings_stand_at_the_top_and_are_searched(page):
    expect(page.locator("main h2").first).to_have_text("Warnings and errors")
    said = page.locator("#table-messages tbody tr")
    expect(said).to_contain_text(["has no model", "in code that never runs", "a key open: parse"])
    assert said.last.bounding_box()["y"] < page.locator(".tiles").bounding_box()["y"]
    for words, title in [("never runs", "Warnings and errors"), ("global variable", "Tags")]:
        page.get_by_label("Search").fill(words)
        expect(page.locator("main h2")).to_have_text([f"{title} (1)"])


def test_no_path_of_the_builder_appears(results, page):
    assert str(results.parent) not in (results / "report.html").read_text()
    go_to(page, "Source")
    expect(page.locator(".files a")).to_have_text(["src/main.c", "tags.toml"])
    expect(page.locator("main h2")).to_have_text("src/main.c")


def test_open_code_has_domains_and_guarded_calls(page):
    go_to(page, "Open code")
    page.get_by_label("Filter by Domain").select_option("two")
    assert {"step1", "parse", LONG} <= set(column(page, "Function"))
    assert "step0" not in column(page, "Function")
    page.get_by_label("Filter by Function").fill("step23")
    assert column(page, "Function") == [f"step{n}" for n in (23, 231, 233, 235, 237, 239)]
    expect(page.get_by_role("status")).to_contain_text("6 of ")
    page.get_by_label("Filter by Function").fill("")
    page.get_by_label("Filter by Outside input").select_option("steers")
    assert column(page, "Function") == ["parse"]


def test_counts_agree_with_their_lists(page):
    for number in 0, 1, 3, 4:
        tile = page.locator(".tiles > *").nth(number)
        shown = tile.locator("b").text_content()
        tile.click()
        wanted = f"loads and stores: {shown};" if number == 3 else f"^{shown} rows"
        expect(page.get_by_role("status")).to_have_text(re.compile(wanted))
        page.go_back()


def test_a_public_tag_links_to_its_entry(page):
    page.get_by_role("link", name="public_tag").click()
    assert column(page, "Name") == ["shown"]
    page.get_by_role("link", name="tags.toml:2").click()
    expect(page.locator(".chosen")).to_contain_text("[[publictag]]")
    assert page.url.endswith("#source?file=tags.toml&line=2")


def test_back_reload_and_a_shared_address_keep_every_choice(page):
    page.get_by_label("Search").fill("part")
    secrets = page.locator("#table-secrets")
    secrets.get_by_label("Filter by Domain").select_option("one")
    secrets.get_by_role("button").click()
    secrets.locator("summary", has_text="part80").click()
    secrets.locator(".chain a").last.scroll_into_view_if_needed()
    position = first_in_view(page)
    secrets.locator(".chain a").last.click()
    expect(page.locator(".chosen")).to_contain_text("char part80[8]")

    def share():
        address = page.url
        page.goto(address.partition("#")[0])
        page.goto(address)

    for come_back in page.go_back, page.reload, share:
        come_back()
        expect(secrets.locator("details[open]")).to_contain_text(["part80"])
        expect(page.get_by_label("Search")).to_have_value("part")
        expect(secrets.get_by_label("Filter by Domain")).to_have_value("one")
        expect(secrets.locator("tbody tr")).to_have_count(50)
        assert first_in_view(page) == position
        assert "part0" not in position


def test_focus_survives_a_change_of_tab(page):
    tab = page.locator("#pages").get_by_text("Gates", exact=True)
    tab.focus()
    page.keyboard.press("Enter")
    expect(page.locator("main h2")).to_have_text("Gates")
    expect(tab).to_be_focused()


def test_no_word_breaks_in_a_narrow_window(page):
    page.set_viewport_size({"width": 600, "height": 800})
    go_to(page, "Open code")
    page.get_by_label("Filter by Function").fill("a_name")
    assert page.get_by_text(LONG).evaluate("each => each.getClientRects().length") == 1
    page.set_viewport_size({"width": 1280, "height": 800})


def test_short_names_stay_apart():
    paths = ["io.c", "/home/b/p/src/io.c", "/usr/include/io.c", "/opt/include/io.c", "/io.c"]
    names = short_names(paths, ["/home/b/p", "/"])
    assert names["/home/b/p/src/io.c"] == "src/io.c"
    assert len(set(names.values())) == len(paths)
    text = "/home/b/p/src/io.c:3 and/or '/home/b/rules.dl'"
    assert without_folders(text, names) == "src/io.c:3 and/or 'rules.dl'"

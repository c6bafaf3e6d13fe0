"""`keymoat report`, as a browser shows it."""

import json
import os
import shutil

import pytest
from playwright.sync_api import expect

from support.browser import go_to, report_of
from support.tools import KEYMOAT, KEYMOAT_CC, ROOT, TESTS, relation, run

pytestmark = pytest.mark.xdist_group("browser")

MARKUP = """\
int main(int argc, char **argv) {
  char key[16], *s = "</script><img src=x onerror=alert(1)><!-- $content \xff \u202e";
#pragma tainter cryptotag(key)
  return key[argc] == *s;
}
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """The sources are gone by the time of the report."""
    folder = tmp_path_factory.mktemp("report")
    example = shutil.copytree(ROOT / "examples/seal", folder / "example")
    flags = ["--keymoat-tags=../tags.toml", "-o", folder / "seal"]
    run(KEYMOAT_CC, "main.c", "cipher.c", *flags, cwd=example / "src")
    shutil.rmtree(example)
    return folder / "seal.keymoat"


def test_it_has_the_summary_and_every_row(results):
    summary = json.loads((results / "summary.json").read_text())
    exposed = relation(results, "exposed_code")
    accesses = sum(int(row["operations"]) for row in exposed if row["operation"] != "call")
    assert accesses == summary["exposed_operations"]
    with report_of(results) as page:
        expect(page).to_have_title("keymoat: seal")
        expect(page.locator(".tiles b").nth(3)).to_have_text(str(accesses))
        for title, count in [
            ("Secret buffers", len(relation(results, "secret_buffers"))),
            ("Declassified", len(relation(results, "declassified"))),
            ("Open code", len({row["function"] for row in relation(results, "open_functions")})),
            ("Gates", len(relation(results, "gates"))),
        ]:
            go_to(page, title)
            assert count
            expect(page.locator("tbody tr")).to_have_count(count)


def test_a_chain_leads_from_the_tag_to_marked_source(results):
    with report_of(results) as page:
        go_to(page, "Secret buffers")
        page.locator("summary", has_text="words").click()
        steps = page.locator(".chain li")
        expect(steps.first).to_contain_text("cryptotag(variable 'key' of 'main')")
        expect(steps.last).to_contain_text("uint32_t words[4]")
        steps.last.get_by_role("link").click()
        expect(page.locator(".chosen .secret")).to_have_text("secret: words")
        line = page.locator(".line.open", has_text="left +=")
        expect(line.locator(".crypto")).to_have_text("crypto: cipher")
        expect(page.locator(".line .gate").first).to_be_visible()
        page.locator(".chosen .secret").click()
        expect(page.locator(".chain")).to_be_visible()


def test_search_finds_rows_and_source(results):
    with report_of(results) as page:
        page.keyboard.press("/")
        page.keyboard.type("WORDS")
        expect(page.locator("h2").first).to_have_text("Secret buffers (1)")
        expect(page.locator("h2").last).to_have_text("Source lines (4)")
        page.get_by_role("link", name="cipher.c:9", exact=True).last.click()
        expect(page.locator(".chosen")).to_contain_text("memcpy(words")
        page.get_by_label("Search").fill("(.*")
        expect(page.locator("main")).to_have_text("Nothing matches.")


def test_domains_and_audit_builds_show(tmp_path):
    source = TESTS / "datalog/domains_together.c"
    run(KEYMOAT_CC, f"-I{TESTS}/support", source, "--keymoat-audit", cwd=tmp_path)
    with report_of(tmp_path / "a.out.keymoat") as page:
        expect(page.locator(".alarm")).to_contain_text("It protects nothing")
        expect(page.locator("main")).to_contain_text("so its code has both open")
        go_to(page, "Where domains meet")
        expect(page.locator("tbody")).to_contain_text("pair")


def test_names_and_strings_stay_text(tmp_path):
    name = os.fsdecode(b'=<b onclick="x">\t\'\n\xe9.c')
    (tmp_path / name).write_bytes(MARKUP.encode().replace("\xff".encode(), b"\xff"))
    run(KEYMOAT, "analyze", name, "--cflags=-w", "-o", "out", cwd=tmp_path)
    with report_of(tmp_path / "out") as page:
        go_to(page, "Source")
        assert page.locator("h2").text_content() == '=<b onclick="x">\t\'\n\\xe9.c'
        shown = r"</script><img src=x onerror=alert(1)><!-- $content \xff \u202e"
        expect(page.locator(".line").nth(1)).to_contain_text(shown)
        expect(page.locator("main img, main b")).to_have_count(0)


@pytest.mark.parametrize("is_edited", [True, False], ids=["edited", "named by #line"])
def test_it_shows_no_text_that_was_not_compiled(is_edited, tmp_path):
    (tmp_path / "private").write_text("swordfish\n" * 9)
    (tmp_path / "main.c").write_text(("" if is_edited else '#line 1 "private"\n') + MARKUP)
    run(KEYMOAT_CC, "-w", "-c", "main.c", cwd=tmp_path)
    shutil.copy(tmp_path / "private", tmp_path / "main.c")
    run(KEYMOAT_CC, "main.o", cwd=tmp_path)
    with report_of(tmp_path / "a.out.keymoat") as page:
        go_to(page, "Source")
        expect(page.locator("main")).to_contain_text("text is left out")
        expect(page.locator(".line .secret").first).to_be_visible()
    assert "swordfish" not in (tmp_path / "a.out.keymoat/report.html").read_text()

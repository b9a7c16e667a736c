import pytest

from tests.inspecting.helpers import HOSTILE


@pytest.mark.browser
def test_the_ui_draws_the_plots_and_shows_hostile_text_as_text(project):
    from tests.browser import chromium_page
    from tests.orchestration.served import serving

    project.source("web", [HOSTILE[:90], HOSTILE[90:], HOSTILE[:90]])
    project.mixture("mix", ["web"], sequence_len=128, dedup="exact")
    assert project.run("build").returncode == 0
    with serving(project.path) as served, chromium_page(height=1400) as page:
        page.goto(f"{served.url}/assets/pretok/mix_mixture?view=events")

        def entry(key):
            return page.get_by_role("row").filter(has=page.get_by_text(key, exact=True))

        dialog = page.get_by_role("dialog")
        for title in ("flow", "shares", "lengths"):
            entry(f"{title}_plot").get_by_text("[Show Markdown]").click()
            image = dialog.get_by_alt_text(title).first
            assert image.evaluate("image => image.decode().then(() => image.naturalWidth)") == 560
            dialog.get_by_role("button", name="Close").last.click()
            dialog.wait_for(state="detached")
        # A short one stands in the table itself.
        preview = entry("preview")
        preview.locator("pre").first.wait_for()
        shown = "".join(preview.locator("pre").all_inner_texts())
        assert HOSTILE[:90] in shown and "[red]rich[/red]" in shown and "# heading" in shown and r"\x1b[31m" in shown
        assert preview.locator("script, img, a, h1").count() == 0
        examples = entry("drop_examples").first
        assert examples.locator("td td").all_inner_texts() == [
            *("duplicate", "web/0.jsonl", "3", "the same as web/0.jsonl, line 1."),
            f"{HOSTILE[:24]}…{HOSTILE[67:90]}</s>",
        ]
        assert "owned" not in page.title()

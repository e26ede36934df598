"""The page of a language model's sources, in a browser."""

import naze

NOTES = {"<i>hours": "Open at nine.<script>alert(1)</script>", "料金": "入場は五百円。", "link": "x" * 300}


def chat(prompt):
    said = {"nine": "We open at <b>nine</b>.", "五百円": "料金は五百円です。"}
    return " ".join([*(said[word] for word in said if word in prompt), "Goodbye!"])


def test_a_sentence_shows_its_sources_when_it_is_pointed_at_or_focused(visit, tmp_path):
    naze.cite(chat, "Tell me.", sources=NOTES).to_html(tmp_path / "page.html")
    page = visit(tmp_path / "page.html")
    assert not page.locator(".naze-cite :is(script, i, .said b)").count()

    def shown():
        return "".join(page.locator(".panel:visible").all_inner_texts())

    assert NOTES["<i>hours"] in shown() and "五百円" not in shown()
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    assert "入場は五百円。" in shown() and "nine" not in shown()
    page.locator(".said").last.hover()
    assert "Rests on no source" in shown() and "五百円" not in shown()


def test_a_greater_fall_is_marked_more_strongly(visit, tmp_path):
    def chat(prompt):
        return f"We open at nine{' sharp' * ('Sharp' in prompt)}." if "nine" in prompt else "No."

    naze.cite(chat, "When?", sources=["At nine.", "Sharp."]).to_html(tmp_path / "page.html")
    marks = visit(tmp_path / "page.html").locator("mark")
    colours = marks.evaluate_all("marks => marks.map(mark => getComputedStyle(mark).backgroundColor)")
    strong, weak = (float(colour.rstrip(")").split(",")[3]) for colour in colours)
    assert strong > 2 * weak > 0

"""Reading a page as a person would."""


def texts(place, selector):
    """Of each element, on one line."""
    return [" ".join(each.split()) for each in place.locator(selector).all_inner_texts()]


def rows(page, section):
    return texts(page, f"#{section} tbody tr")


def listed(page):
    return texts(page, ".list tbody .id")


def filters(page):
    return texts(page, ".filters button")


def opened(page, at=0):
    """The dialog of the sample at this place in the list."""
    if page.get_by_role("dialog").is_visible():
        page.get_by_role("button", name="Close").click()
    page.locator(".list tbody a").nth(at).click()
    return page.get_by_role("dialog")


def recorded(omk, outputs, exits=None, **suite):
    """Run two columns of scripted outputs, given as pairs, of which "right" passes."""
    samples = [
        {"id": f"s{n:02}", "input": f"Question {n}?", "a": old, "b": new}
        for n, (old, new) in enumerate(outputs)
    ]
    targets = {"old": {"column": "a"}, "new": {"column": "b"}}
    omk.write({"targets": targets, "assertions": [{"type": "contains", "value": "right"}]} | suite, samples)
    omk("run", exits=exits)


def violations(page):
    """Of axe-core's rules, in the light theme and in the dark."""
    from axe_playwright_python.sync_playwright import Axe

    found = []
    for scheme in "light", "dark":
        page.emulate_media(color_scheme=scheme)
        for rule in Axe().run(page).response["violations"]:
            found += [(scheme, rule["id"], node["html"]) for node in rule["nodes"]]
    return found


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    return page.evaluate(
        "[document.documentElement, ...document.querySelectorAll('dialog[open] .sample')]"
        ".every(each => each.scrollWidth <= 360)"
    )

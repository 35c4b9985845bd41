"""Importing ambiguous and invalid files, and reimporting with other options."""

import json

from playwright.sync_api import expect

from tests.app.web.samples import choose_file, click_slowly, download_file, make_file_payload

TABLE = "Żółw,Łódź\n" + "".join(f"Michał {row % 5},Książka {row % 3}\n" for row in range(12))


def test_import_of_invalid_file_shows_error_and_stores_nothing(page, client):
    counts_before = client.count_resources()
    page.goto("/")
    choose_file(page, "broken.txt", "a + b -> c\nc -> d -> e\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("Line 2")
    page.keyboard.press("Escape")
    expect(page.get_by_text("Drop a file here")).to_be_visible()
    assert client.count_resources() == counts_before


def test_import_dialog_follows_encoding_and_cancel_stores_nothing(page, client):
    counts_before = client.count_resources()
    page.goto("/")
    choose_file(page, "loans.csv", TABLE.encode("cp1250"))
    page.get_by_text("Other ways to read it").click()
    for encoding in ("latin-1", "cp1250"):
        page.get_by_role("textbox", name="Text encoding").fill(encoding)
        page.keyboard.press("Tab")
        first, second = TABLE.encode("cp1250").decode(encoding).partition("\n")[0].split(",")
        columns = page.get_by_role("combobox", name="Column of members", exact=True, include_hidden=True)
        expect(columns.locator("option")).to_have_text(["Choose…", first, second])
    page.get_by_role("radio", name="Each 'Łódź'").check()
    expect(page.locator("[aria-live] .entry").first.locator(".chip")).to_have_count(4)
    assert client.count_resources() == counts_before

    pending_routes = []
    page.route("**/hypergraphs?train=false&dry_run=false", lambda route: pending_routes.append(route))
    with page.expect_request("**/hypergraphs?*"):
        page.get_by_role("button", name="Import").click()
    page.get_by_role("button", name="Cancel").click()
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        pending_routes[0].continue_()
    assert client.count_resources() == counts_before


def test_reimport_replaces_hypergraph_and_shows_errors(page, client):
    page.set_viewport_size({"width": 800, "height": 500})
    page.goto("/")
    choose_file(page, "groups.csv", "hyperedge,node\n" + "".join(f"g{row // 3},a{row}+b{row}\n" for row in range(9)))
    page.get_by_role("button", name="Read the file differently").click()
    counts_before, original_id = client.count_resources(), page.url.split("/")[-2]
    page.get_by_label("Between members in one cell").fill("+")
    page.get_by_role("textbox", name="Text encoding").fill("no such thing")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=0.9)
    expect(page.get_by_label("Between members in one cell")).to_have_value("+")
    page.get_by_role("textbox", name="Text encoding").fill("")
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text("18 nodes")
    client.request_error("GET", f"/hypergraphs/{original_id}", 404)
    assert client.count_resources() == counts_before


def test_import_error_keeps_field_names(page):
    page.goto("/")
    choose_file(page, "data.json", {"groups": [["a", "b"]]})
    expect(page.get_by_role("dialog")).to_contain_text("no `hyperedges`")


def test_import_button_takes_first_click_after_editing_an_option(page):
    page.goto("/")
    choose_file(page, "loans.csv", TABLE)
    page.get_by_text("Other ways to read it").click()
    page.get_by_role("textbox", name="Text encoding").fill("utf-8")
    with page.expect_request("**/hypergraphs?train=false&dry_run=false") as request:
        click_slowly(page, page.get_by_role("button", name="Import"))
    assert request.value.response().json()["code"] == "ambiguous_format"


def test_later_loans_keep_their_dates_after_reload(page):
    page.goto("/")
    choose_file(
        page,
        "loans.csv",
        "Reader,Book,Date\nann,Dune,2021-01-05\nbob,Dune,2021-01-05\nann,Emma,2021-02-06\ncy,Emma,2021-02-06\n",
    )
    page.get_by_role("radio", name="Each 'Book' joins").first.check()
    page.get_by_role("button", name="Import").click()
    expect(page.get_by_role("heading", name="Import report")).to_be_visible()
    page.reload()
    choose_file(page, "later.csv", "Reader,Book,Date\nbob,Ulysses,2022-03-07\ncy,Ulysses,2022-03-07\n", "Choose more")
    page.get_by_role("button", name="Import").click()
    expect(page.locator(".heading")).to_contain_text("3 books")

    page.get_by_label("File format").select_option("json")
    hyperedges = json.loads(download_file(page, "Download")[1])["hyperedges"]
    assert hyperedges[-1]["time"] == "2022-03-07"


def test_import_stores_every_selected_file(page):
    page.goto("/")
    page.get_by_label("Choose a file").set_input_files(
        [make_file_payload(f"{name}.txt", "a + b -> c\n") for name in "xy"]
    )
    expect(page.locator("a.name").first).to_have_text("y.txt")
    expect(page.locator("a.name").nth(1)).to_have_text("x.txt")

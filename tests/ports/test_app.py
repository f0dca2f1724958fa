import pytest

from omk_runtime.errors import InputError

KEY = "tok-123456789"


async def test_posts_the_body_and_follows_the_pointer(bench, server, monkeypatch):
    monkeypatch.setenv("APP_TOKEN", KEY)
    server.replies += [{"a/b": [{"text": "Paris"}]}, {"a/b": [{"text": {"n": 1}}]}, (401, f"bad {KEY}")]
    headers = {"Authorization": "Bearer ${APP_TOKEN}"}
    async with bench.open(url=server.url + "/ask?key=${APP_TOKEN}", headers=headers, pointer="/a~1b/0/text"):
        assert (await bench.ask(body={"q": 'a "b"'})).text == "Paris"
        assert (await bench.ask()).text == '{"n":1}'
        failure = await bench.ask()
    assert (server.bodies[0], server.bodies[1]["input"]) == ({"q": 'a "b"'}, "hi")
    assert (server.path, server.headers["authorization"]) == (f"/ask?key={KEY}", f"Bearer {KEY}")
    assert failure.cause == "fatal"
    assert KEY not in failure.message + repr(bench.target)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ({"other": 1}, "rejected"),
        ("<html>", "denied"),
        ("<!DOCTYPE html>\n<title>Sign in</title>", "denied"),
        ({"ok": False, "error": "", "text": "sorry"}, "transient"),
        ({"text": "", "error": "overloaded"}, "transient"),
        ((503, ""), "transient"),
        ((429, ""), "rate-limited"),
    ],
)
async def test_a_response_with_no_output_is_never_graded(bench, server, reply, cause):
    server.replies.append(reply)
    assert (await bench.once(url=server.url, pointer="/text")).cause == cause


async def test_with_no_pointer_the_response_is_the_output(bench, server):
    server.replies += ["plain", '"quoted"', "1.10"]
    async with bench.open(url=server.url):
        assert [(await bench.ask()).text for _ in range(3)] == ["plain", "quoted", "1.10"]


async def test_a_key_is_needed_only_to_call(bench, server):
    keys = {"url": server.url, "headers": {"X-Api-Key": "${OMK_UNSET}"}}
    assert bench.seal(**keys).headers == {}
    with pytest.raises(InputError, match="OMK_UNSET is not set") as raised:
        await bench.once(**keys)
    assert raised.value.key == ("targets", "t", "headers", "X-Api-Key")


def test_an_address_in_a_variable_is_part_of_the_identity(bench, monkeypatch):
    sealed = []
    for address in "http://a/x?key=1", "http://a/x?key=2", "http://b/x":
        monkeypatch.setenv("APP_URL", address)
        sealed.append(bench.seal(url="${APP_URL}"))
    assert sealed[0] == sealed[1] != sealed[2]

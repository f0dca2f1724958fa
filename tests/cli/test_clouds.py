import pytest

from tests import fake_clouds
from tests.images import PDF, data_url, encoded, png
from tests.suites import questions

CHECK = [{"type": "contains", "value": "RIGHT"}]


@pytest.fixture
def clouds(serve, monkeypatch, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    fake_clouds.isolate(monkeypatch, home)
    aws, google = serve(fake_clouds.bedrock), serve(fake_clouds.Vertex())
    (home / "google.json").write_text(fake_clouds.service_account(google.url))
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    monkeypatch.setenv("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", aws.url)
    monkeypatch.setenv("GOOGLE_VERTEX_BASE_URL", google.url)
    return aws, google


def test_a_run_across_both_clouds_verifies_replays_and_stores_no_credential(omk, clouds, monkeypatch):
    suite = {
        "targets": {
            "old": {"model": "bedrock/eu.amazon.quiz-v1:0", "system": "accuracy=0.1"},
            "new": {"model": "vertex/claude-quiz", "system": "accuracy=1"},
        },
        "assertions": CHECK,
        "rubric": "The answer is right.",
        "judges": ["bedrock/eu.anthropic.claude-judge-5", "vertex/gemini-judge"],
        "decision": {"guardrails": {"first_token": {"at_most": "60s"}}},
    }
    omk.write(suite, questions(30))
    omk("plan", exits=0)
    assert [server.requests for server in clouds] == [[], []]
    result = omk.json("run")
    assert result["decision"]["verdict"] == "PROGRESS"
    stored = b"".join(path.read_bytes() for path in omk.folder.rglob("*") if path.is_file())
    for secret in (fake_clouds.SECRET_KEY, fake_clouds.SESSION_TOKEN, fake_clouds.Vertex().token):
        assert secret.encode() not in stored
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    omk("verify", exits=0)
    assert omk.json("run", "--replay", "latest")["result_digest"] == result["result_digest"]
    assert [len(server.requests) for server in clouds] == [90, 91]


def test_attachments_reach_each_cloud_in_its_form(omk, clouds):
    (omk.folder / "a.png").write_bytes(png())
    (omk.folder / "b.pdf").write_bytes(PDF)
    models = {"nova": "bedrock/amazon.echo-v1:0", "claude": "bedrock/anthropic.claude-echo-v1:0"}
    targets = {name: {"model": model} for name, model in (models | {"gemini": "vertex/gemini-echo"}).items()}
    omk.write(
        {"targets": targets, "assertions": CHECK}, [{"input": "RIGHT", "attachments": ["a.png", "b.pdf"]}]
    )
    assert [each["mean"] for each in omk.json("run")["targets"].values()] == [1, 1, 1]
    aws, google = clouds
    nova, claude = (
        each.body["messages"][0]["content"] for each in sorted(aws.requests, key=lambda x: x.path)
    )
    document = {"format": "pdf", "name": "document-1", "source": {"bytes": encoded(PDF)}}
    image = {"format": "png", "source": {"bytes": encoded(png())}}
    assert nova == [{"image": image}, {"document": document}, {"text": "RIGHT"}]
    assert claude[1] == {"document": document | {"citations": {"enabled": True}}}
    urls = [part["image_url"]["url"] for part in google.requests[-1].body["messages"][0]["content"][:2]]
    assert urls == [data_url(png()), data_url(PDF, "application/pdf")]

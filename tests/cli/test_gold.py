import pytest

PAIRED = "gold", "r.csv", "--human", "Rater 1", "--human", "rater_2", "--judge", "judge"


def test_a_table_of_paired_ratings(omk):
    rows = ["a;x;4;5;2,5", "b;x;2;;2", "c;x;;NA;3", "d;x;1;1;", "e;x;3;3;-1", "f;y;oops;1;1", "g;X;1;2;2"]
    (omk.folder / "r.csv").write_text("\n".join(["id;part;Rater 1;Rater 2;Judge", *rows]))
    error = omk(*PAIRED, "--where", "part=x", exits=2).stderr
    assert "r.csv:6: `judge` is -1, outside 1 to 5" in error and "--drop-off-scale" in error
    found = omk.json(*PAIRED, "--where", "part=x", "--drop-off-scale", exits=0)
    kept = [(row["gold"], row["judge"]) for row in found["rows"] if "reason" not in row]
    assert (kept, found["agreement"]["offset"]) == ([(4.5, 2.5), (2, 2), (1.5, 2)], -0.5)
    reasons = "gold-rating-unavailable", "judge-rating-unavailable", "rating-off-scale"
    assert found["agreement"]["dropped"] == dict.fromkeys(reasons, 1)
    text = omk(*PAIRED, "--where", "part=x", "--scale", -1, 5, exits=0).stdout
    assert "4 of 6 samples" in text
    assert [line.split()[0] for line in text.splitlines()[-3:]] == ["e", "a", "g"]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ('rater_1,rater_2,judge\n1,"1,250",1', "r.csv:2: `rater_2` is `1,250`, whose comma"),
        ("rater_1,rater_2,judge\n1,4/5,1", "r.csv:2: `rater_2` is `4/5`, which is not a number"),
        ("rater_1,rater_2,judges\n1,1,1", "did you mean `judges`?"),
    ],
)
def test_bad_tables(omk, table, said):
    (omk.folder / "r.csv").write_text(table)
    assert said in omk(*PAIRED, exits=2).stderr


def test_a_run_and_its_ratings(omk, provider):
    suite = {
        "providers": {"local": {"protocol": "openai", "base_url": provider("--fail-matching", "=3").url}},
        "targets": {"a": {"column": "a"}, "b": {"column": "b"}},
        "rubric": {"right": "It is right.", "clear": "It is clear."},
        "judges": ["local/judge"],
        "run": {"retries": 0},
    }
    omk.write(
        suite, [{"id": f"s{n}", "input": f"q{n}", "a": "quality=1", "b": f"quality={n}"} for n in range(1, 6)]
    )
    run = omk.folder / omk.json("run", exits=3)["path"]
    before = run.read_bytes()

    (omk.folder / "r.csv").write_text("id,target,score\ns1,a,5\ns1,b,2\ns2,b,2\ns3,b,3\ns4,b,4\ns9,b,1\n")
    assert "give --target: a, b" in omk("gold", "r.csv", exits=2).stderr
    assert (
        "did you mean `right`" in omk("gold", "r.csv", "--target", "b", "--dimension", "rigt", exits=2).stderr
    )
    found = omk.json("gold", run, "r.csv", "--target", "b", "--dimension", "right", exits=0)
    assert [row.get("reason") or (row["gold"], row["judge"]) for row in found["rows"]] == [
        (2, 1),
        (2, 2),
        "dimension-unobserved",
        (4, 4),
        "gold-rating-unavailable",
        "sample-not-in-run",
    ]

    (omk.folder / "gold").mkdir()
    (omk.folder / "gold/all.yaml").write_text(
        "metadata: {scale: {min: 0, max: 10}}\n"
        "annotations: [{sample_id: s1, score: 0}, {sample_id: s4, score: 7.5}]"
    )
    for path in "gold", "gold/all.yaml":
        text = omk("gold", path, "--target", "b", exits=0).stdout
        assert "every pair agrees exactly" in text and "rescaled: from 0 to 10" in text
    (omk.folder / "r.csv").write_text("id,score\ns1,2\ns1,3\n")
    assert "r.csv:3: `s1` is rated twice" in omk("gold", "r.csv", "--target", "b", exits=2).stderr
    assert run.read_bytes() == before

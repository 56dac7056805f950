from pathlib import Path

from tests.scripts.programs import figures


def test_a_second_demo_replays_and_overwrites_nothing(author):
    first = author("demo --epochs 2 --json")
    kept = {
        path: path.read_bytes() for folder in ("records", "artifacts") for path in Path("demo/ledger", folder).iterdir()
    }
    second = author("demo --epochs 2 --json")
    assert (first.json["replay"], second.json["replay"], second.json["touches"]) == (False, True, 1)
    assert figures(first) == figures(second) and all(path.read_bytes() == data for path, data in kept.items())
    author("verify --ledger demo/ledger --report demo/audit.html")
    for other in ("--epochs 3", "--epochs 2 --architecture diffusion"):
        assert "new folder" in author(f"demo {other}", status=2).err


def test_the_demo_leaves_a_users_page_alone(author):
    author.write("demo/audit.html", "mine")
    author("demo", status=2)
    author("demo new --architecture gan", status=2)
    assert [str(path) for path in sorted(Path().rglob("*"))] == ["demo", "demo/audit.html"]


def test_the_diffusion_demo(author):
    done = author("demo --architecture diffusion --epochs 1 --json")
    assert done.json["results"][0]["verdicts"]["provenance"] == "complete" and done.json["touches"] == 1
    assert figures(done)["likelihood.model"]["value"] < 0 < figures(done)["frechet.pixel_pca"]["value"]

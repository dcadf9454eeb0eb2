import pytest

from pd_gym.errors import UserError
from pd_gym.spec import serialization
from pd_gym.spec.app import AppManifest
from pd_gym.spec.trace import Locator, Signal, Step, Trace

MANIFEST = 'about = """Café\nmenu"""\n[[service]]\ncommand = "python app.py"\nport = 8000\n'


def load_manifest(tmp_path, content):
    path = tmp_path / "app.toml"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return serialization.load_model(AppManifest, path)


def test_bom_and_crlf_are_accepted(tmp_path):
    manifest = load_manifest(tmp_path, "\ufeff" + MANIFEST.replace("\n", "\r\n"))
    assert (manifest.about, manifest.port) == ("Café\nmenu", 8000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (MANIFEST.replace("8000", ""), "line 5"),
        (MANIFEST.replace("about", "abuot"), "unknown key 'abuot'; the nearest is 'about'"),
        (MANIFEST.replace("port", "prot"), "service.0: unknown key 'prot'; the nearest is 'port'"),
        ("zz = 1\nyy = 1\nxx = 1\nww = 1\n" + MANIFEST, "unknown key 'zz'"),
        (MANIFEST.replace("8000", "80"), "service.0.port: .* 1024"),
        (MANIFEST.replace("[[service]]", "[service]"), r"service: .* a list"),
        (MANIFEST.partition("[")[0], "service: Field required"),
        (MANIFEST + '[source]\npypi = "a==1"\nnpm = "a@1"', "source: give only one of"),
        ("format = 2\nfresh = 1\n", "format 2 needs a later release"),
        (MANIFEST.encode("utf-16"), "not UTF-8"),
        ('format = "1"\n' + MANIFEST, "format: Input should be 1, not '1'"),
    ],
    ids=[
        "syntax",
        "key",
        "inner key",
        "first key",
        "range",
        "type",
        "missing",
        "two",
        "later",
        "16",
        "quoted",
    ],
)
def test_invalid_file_error_is_one_line_with_path_and_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message) as caught:
        load_manifest(tmp_path, content)
    assert str(caught.value).startswith(f"{tmp_path}/app.toml: ") and "\n" not in str(caught.value)


def test_cr_line_endings_and_uppercase_suffix_are_accepted(tmp_path):
    (path := tmp_path / "APP.TOML").write_bytes(MANIFEST.replace("\n", "\r").encode())
    assert serialization.load_model(AppManifest, path) == load_manifest(tmp_path, MANIFEST)


def test_missing_file_raises_user_error(tmp_path):
    with pytest.raises(UserError, match=r"app\.toml: No such file"):
        serialization.load_model(AppManifest, tmp_path / "app.toml")


def test_saved_model_round_trips_with_one_line_per_step(tmp_path):
    expect = ((Signal(kind="went", text='é "x"\ny', least=0, most=0),), (), ())
    steps = (Step(action="click", on=Locator(role="button"), expect=expect), Step(action="back"))
    trace = Trace(name="go", purpose="Go.", origin="script", steps=steps)
    serialization.save_model(trace, path := tmp_path / "traces" / "go.json")
    assert serialization.load_model(Trace, path) == trace
    assert sum('"action"' in line for line in path.read_text().splitlines()) == 2
    assert list(path.parent.iterdir()) == [path]

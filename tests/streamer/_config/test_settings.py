import pytest

from anydensity._errors import InputError
from streamer._cli import main
from streamer._config.settings import load, token


def test_flags_override_variables_which_override_the_file(tmp_path):
    config = tmp_path / "a.toml"
    text = 'seed = 1\nalert_rate = 0.1\nignore = ["a,b"]\n[resolution]\ncpu = 1\n'
    config.write_text(text, encoding="utf-8-sig", newline="\r\n")
    environ = {
        "ANYDENSITY_CONFIG": str(config),
        "ANYDENSITY_SEED": "2",
        "ANYDENSITY_ALERT_RATE": ".2",
        "ANYDENSITY_FIELDS": "x, y",
        "ANYDENSITY_UNTIL_END": "true",
        "ANYDENSITY_STATE": "",
        "ANYDENSITY_PORT": "tcp://injected-by-kubernetes:8750",
    }
    settings = load({"seed": "3", "fields": None}, environ)
    assert (settings.options.seed, settings.options.alert_rate, settings.options.ignore) == (
        3,
        0.2,
        ("a,b",),
    )
    assert (settings.options.fields, settings.until_end, settings.state) == (("x", "y"), True, None)
    assert settings.options.resolution == {"cpu": 1.0}


@pytest.mark.parametrize(("text", "seconds"), [("500ms", 0.5), ("10", 10), ("1.5m", 90), (2, 2)])
def test_times(text, seconds):
    assert load({"checkpoint_every": text}, {}).checkpoint_every == seconds


def test_a_token_file_may_end_in_a_newline_but_not_be_empty(tmp_path):
    environ = {"ANYDENSITY_TOKEN_FILE": str(path := tmp_path / "token")}
    path.write_text("s3cret\n")
    assert token(environ) == "s3cret"
    path.write_text("\n")
    with pytest.raises(InputError, match="one word"):
        token(environ)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--sed 1", "--sed"),
        ("--seed x", "--seed is 'x'"),
        ("--alert-rate 2", "between 0 and 1"),
        ("--alert-rate nan", "between 0 and 1"),
        ("--checkpoint-every 0", "--checkpoint-every"),
        ("--listen 8750", "HOST:PORT"),
        ("--start middle", "earliest or latest"),
        ("--format xml", "expected auto or json"),
        ("--ignore a --ignore b --fields a", "'a' is in both"),
        ("--until-end", "needs a SOURCE"),
        ("--config absent.toml", "cannot read absent.toml"),
        ("--config typo.toml", "did you mean 'alert_rate'"),
        ("--config broken.toml", "not valid TOML"),
        ("--state typo.toml", "it is a file"),
        ("--save absent/m.anyd", "cannot write"),
        ("absent.csv", "absent.csv"),
    ],
)
def test_a_bad_setting_is_one_line_and_exit_2(arguments, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANYDENSITY_LISTEN", "127.0.0.1:0")
    (tmp_path / "typo.toml").write_text("alert-rate = 0.1")
    (tmp_path / "broken.toml").write_text("seed =")
    assert main(["serve", *arguments.split()]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert cause in line

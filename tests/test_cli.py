"""The commands that read no file, and how every command fails."""

import json
import os
import subprocess
import sys

import pytest

import mcxp
from mcxp._cli import main
from mcxp._cli.messages import in_flags
from mcxp._messages import arg, say
from mcxp._run.progress import Bar


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: (main(line.split()), *capsys.readouterr())


@pytest.fixture
def no_sampling(monkeypatch):
    monkeypatch.setattr("mcxp._cli.pi.pi", lambda *_, **__: pytest.fail("the work began"))


def test_version(cli):
    assert cli("--version") == (0, f"mcxp {mcxp.__version__}\n", "")


@pytest.mark.parametrize("command", ["pi", "plan", "bootstrap", "backends"])
def test_help_has_an_example_and_json(cli, command):
    status, out, _ = cli(f"{command} --help")
    assert status == 0 and "--json" in out and f"examples:\n  mcxp {command}" in out


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--n 1e4 --confidence 0.9 --workers 1", {"n": 10**4, "confidence_level": 0.9}),
        ("--n 1_000 --replicates 3 --backend numpy", {"n": 1000, "replicates": 3}),
        ("--atol 0.01 --max-time 600", {"atol": 0.01}),
        ("--rtol 3e-3", {"rtol": 3e-3}),
    ],
)
def test_pi_json_is_the_librarys_result(cli, flags, options):
    seed = 2**64 - 1  # a float would not hold it
    status, out, err = cli(f"pi {flags} --seed {seed} --json")
    assert (status, err) == (0, "")
    assert json.loads(out) | {"seconds": 0} == mcxp.pi(**options, rng=seed).to_dict() | {
        "seconds": 0
    }


def test_pi_is_rounded_to_its_error(cli):
    assert cli("pi --n 1e4 --seed 1")[1].startswith(f"pi = {mcxp.pi(1e4, rng=1).value:.3f} ± 0.016")


def test_a_checkpoint_resumes_with_its_seed(cli):
    first, again = (json.loads(cli("pi --n 1e5 --checkpoint run --json")[1]) for _ in range(2))
    assert (again["seed"], again["value"]) == (first["seed"], first["value"])


@pytest.mark.parametrize(
    ("flags", "n"),
    [
        ("--sd 15 --atol 2", 217),
        ("--sd 15 --rtol 0.02 --mean -1e2", 217),
        ("--proportion 0.5 --atol 0.03 --confidence 0.9", 752),
    ],
)
def test_plan(cli, flags, n):
    assert cli(f"plan {flags}")[1].startswith(f"{n} samples")
    assert json.loads(cli(f"plan {flags} --json")[1])["n"] == n


def test_backends(cli, monkeypatch):
    from mcxp._backends.choice import BackendStatus

    advice = say("use ", arg("backend", "a"))
    found = {"a": BackendStatus(True, "2 cores"), "b": BackendStatus(False, advice)}
    monkeypatch.setattr("mcxp._cli.backends.backends", lambda: found)
    assert cli("backends")[1].split("\n")[1].split() == [
        "b",
        "unavailable",
        "use",
        "--backend",
        "'a'",
    ]
    assert json.loads(cli("backends --json")[1])["a"] == {"available": True, "detail": "2 cores"}


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("", "COMMAND"),
        ("pie", "invalid choice"),
        ("pi --n 1.5", "--n: '1.5' is not a whole number"),
        ("pi --n nan", "not a whole number"),
        ("pi --n 1e999999999", "too large"),
        ("pi --n 9007199254740993", "993 is past the limit"),
        ("pi --n 0", "--n 0 must be at least 1"),
        ("pi --n 10 --atol 1", "--max-n"),
        ("pi --atol 0", "--atol 0.0 can never be met"),
        ("pi --replicates 3", "--replicates 3 needs --n"),
        ("pi --seed -1", "--seed -1 is negative"),
        ("pi --confidence 95", "--confidence 95.0 must lie"),
        ("pi --workers 0", "--workers 0"),
        ("pi --backend abacus", "--backend 'abacus' is unknown"),
        ("pi --checkpoint nowhere/run", "--checkpoint"),
        ("plan --atol 1", "--sd --proportion"),
        ("plan --sd 1", "give --atol, --rtol or both"),
        ("plan --sd 1 --rtol 0.1", "give --mean, or use --atol"),
        ("bootstrap x.csv", "--column"),
        ("bootstrap x.csv --column x --statistic p101", "p99.9"),
    ],
)
def test_an_error_is_one_line_in_terms_of_flags(cli, line, says):
    status, out, err = cli(line)
    assert status in (1, 2) and not out
    assert says in err and err.count("\n") == 1 and "=" not in err


def test_a_path_in_a_message_is_not_reworded():
    error = ValueError(say(arg("checkpoint", "n=1/atol"), " is damaged"))
    assert in_flags(error) == "--checkpoint 'n=1/atol' is damaged"


def test_a_warning_is_one_line(cli):
    status, out, err = cli("pi --atol 1e-6 --max-n 1e5 --seed 1")
    assert status == 0 and "NOT CONVERGED" in out
    assert err.startswith("mcxp: warning: ") and "--max-n 100,000" in err and err.count("\n") == 1


def test_ctrl_c_prints_the_estimate_so_far(cli, monkeypatch):
    def interrupt(self, done, *_):
        if done:
            raise KeyboardInterrupt

    monkeypatch.setattr(Bar, "update", interrupt)
    status, out, err = cli("pi --n 1e12 --seed 1 --json")
    result = json.loads(out)
    assert status == 130 and "interrupted" in err
    assert result["stop_reason"] == "interrupted" and 0 < result["n"] < 1e12


def test_plot(cli, tmp_path):
    pytest.importorskip("matplotlib")
    assert cli("pi --n 1000 --replicates 3 --plot pi.png")[0] == 0
    assert (tmp_path / "pi.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ("--plot nowhere/pi.png", "does not exist"),
        ("--plot pi.txt", ".png"),
        ("--plot .", "folder"),
        ("--plot pi.png --checkpoint ./pi.png", "overwrite"),
    ],
)
def test_a_bad_plot_is_refused_before_the_work(cli, no_sampling, flags, says):
    status, _, err = cli(f"pi {flags}")
    assert status == 1 and says in err


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [("matplotlib", "pi --plot pi.png", "plot"), ("chardet", "bootstrap x --column x", "files")],
)
def test_a_missing_extra_is_named(cli, no_sampling, monkeypatch, module, line, extra):
    monkeypatch.setitem(sys.modules, module, None)
    open("x", "w").close()
    status, _, err = cli(line)
    assert status == 1 and f'pip install ".[{extra}]"' in err


def _python(*arguments, **options):
    """A fresh interpreter that finds this mcxp and can print only ASCII."""
    env = os.environ | {"PYTHONPATH": os.path.dirname(mcxp.__path__[0])}
    env["PYTHONIOENCODING"] = "ascii"
    return subprocess.run(
        [sys.executable, *arguments], env=env, stderr=subprocess.PIPE, text=True, **options
    )


def test_pi_imports_nothing_slow():
    code = "import sys, mcxp._cli; mcxp._cli.main(['pi', '--n', '1e6']); print(*sys.modules)"
    words = set(_python("-c", code, stdout=subprocess.PIPE, check=True).stdout.split())
    assert "+/-" in words
    assert not words & {"duckdb", "matplotlib", "scipy.stats", "pandas", "jax", "cupy"}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no EPIPE")
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = _python("-m", "mcxp", "plan", "--sd", "1", "--atol", "1", stdout=writer)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, "")

"""``mcxp bootstrap``: its statistics, its designs, and the files that people have."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import mcxp
from mcxp._cli import main

duckdb = pytest.importorskip("duckdb")

X = [1.5, -2.25, 1234.5, 4.0, 0.75]
CLEAN = "id,x,note\na,1.5,p\nb,-2.25,q\nc,1234.5,r\nd,4,s\ne,0.75,t\n"
LONE = "x\n1.5\n-2.25\n1234.5\n4\n0.75\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run on a file with this content, and give the JSON (None on failure) and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(content, flags="", column="x", name="data.csv"):
        if content is not None:
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        fixed = ["--column", column, "--seed", "1", "--resamples", "200", "--json"]
        status = main(["bootstrap", name, *fixed, *flags.split()])
        out, err = capsys.readouterr()
        assert (status == 0) == bool(out)
        assert status == 0 or err.count("\n") - err.count("mcxp: warning") == 1
        return json.loads(out) if out else None, err

    return run


def table(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


def same(found, data, statistic=np.mean, **options):
    expected = mcxp.bootstrap(data, statistic, n_resamples=200, rng=1, **options)
    return [found["value"], *found["confidence_interval"].values()] == pytest.approx(
        [expected.value, *expected.confidence_interval]
    )


UNTIDY = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\u00a0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "lone": LONE,
    "lone with decimal commas": LONE.replace(".", ","),
    "lone with a title": "x\n\n" + LONE,
    "byte-order mark": "\ufeff" + LONE,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("r\n", "r\r").rstrip(),
    "blank rows": "\n" + CLEAN.replace("\nb", "\n\n  \n,,\nb") + ",,\n\n",
    "title": "Results, by day, by site, by hour\n\n" + CLEAN,
    "title that is the column's name": "X,,\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "case and spaces": CLEAN.replace("x", " X "),
    "spaces after separators": CLEAN.replace(",", ", "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("\n", ",\n").replace("e,\n", "e\n"),
    "quotes": CLEAN.replace("p", '"p, ""and""\n\nmore"').replace("q", '5" nail'),
    "Windows-1252": CLEAN.replace("p", "é").encode("cp1252"),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "Japanese": CLEAN.replace("p", "東京").encode("cp932"),
    "dollars": 'x\n$1.50\n($2.25)\n"$1,234.50"\n$4\n$0.75\n',
    "euros": "x\n1,50 €\n-2,25 €\n1.234,50 €\n4 €\n0,75 €\n".encode("cp1252"),
    "a firm called Total": CLEAN.replace("c,", "Total,").replace("e,0", "SD,0"),
    "minus sign": CLEAN.replace("-", "−"),
    "label that is the column's name": CLEAN.replace("a,", "x,"),
}


@pytest.mark.parametrize("kind", UNTIDY)
def test_an_untidy_file_gives_the_clean_result(cli, kind):
    found, err = cli(UNTIDY[kind])
    assert same(found, X) and found["rows"] == 5 and not err


@pytest.mark.parametrize(
    ("header", "asked"),
    [
        ("Größe", "GRÖSSE"),
        ("売上", "売上"),
        ("e\u0301", "é"),
        ("2024", "2024"),
        ("it's #1", "it's #1"),
    ],
)
def test_column_names(cli, header, asked):
    assert same(cli(CLEAN.replace("x", header), column=asked)[0], X)


def test_a_file_name_is_not_a_pattern(cli):
    Path("data1.csv").write_text("x\n7\n9\n")
    assert same(cli(CLEAN, name="data[1].csv")[0], X)
    assert "cannot read 'data*.csv'" in cli(None, name="data*.csv")[1]


def test_standard_input(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    assert same(cli(None, name="-")[0], X)


def test_parquet(cli):
    rows = "(1.125, 5, true), (NULL, 5, true), (2.375, 5, false), (7, 10, true), (9, 10, true)"
    with duckdb.connect() as database:
        database.execute(f"""COPY (FROM (VALUES {rows}) t(" X", "a""b", won)) TO 'd.parquet'""")
    assert "row 2: 'X' has a missing value" in cli(None, name="d.parquet")[1]
    assert cli(None, '--drop-missing --compare a"b', name="d.parquet")[0]["value"] == 6.25
    assert cli(None, column="won", name="d.parquet")[0]["value"] == 0.8


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (CLEAN.replace("4,", "4 kg,"), "row 5: '4 kg' in 'x' is not a finite number"),
        (CLEAN.replace("4,", "1e999,"), "row 5: '1e999'"),
        (CLEAN.replace("4,", "true,"), "row 5: 'true'"),
        ("Title\n\n" + CLEAN.replace("\nd,4", "\n\nd,#DIV/0!"), "row 8: 'x' has a missing value"),
        (CLEAN.replace("4,", ","), "row 5: 'x' has a missing value"),
        (CLEAN.replace("4,", "NaN,"), "--drop-missing"),
        (LONE.replace("\n4", '\n""'), "row 5: 'x' has a missing value"),
        (CLEAN.replace("1.5", "1,5"), "row 2 has more or fewer cells"),
        (CLEAN.replace("d,4", "4"), "row 5 has more or fewer cells"),
        (CLEAN.replace("0.75,t", "0,75,"), "row 6 has more or fewer cells"),
        ("x,\n1,5,\n2,5,\n", "row 2 has more or fewer cells"),
        (CLEAN + "f,1,u\n" * 200 + "g,1,2,3,4,5\n", "row 207 has more or fewer cells"),
        (CLEAN.replace("q", '"q'), "row 3"),
        (CLEAN + CLEAN, "row 7: 'x' in 'x'"),
        (CLEAN + ",1238.5,\n\n", "row 7: '1238.5' in 'x' looks like the column's total"),
        (CLEAN + "Total,1238,\n", "row 7"),
        ("x\n3.3\n3.3\n3.3\n9.91\n", "row 5"),
        (
            GERMAN.replace("0,75", "0.75"),
            "row 6: '0.75' in 'x' is not a number with a decimal comma",
        ),
        (CLEAN.replace("x", "y"), "--column 'x' is not a column; found 'id', 'y', 'note'"),
        ("Title\n" + GERMAN.replace("x", "y"), "found 'id', 'y', 'note'"),
        (CLEAN.replace("note", "x"), "fits columns 2 and 3"),
        ("1\n2\n4\n", "add a header row"),
        ("", "empty"),
        ("x\n", "no rows"),
        ("x\n1\n", "has 1 value"),
        ("x\n$1\n£5\n$9\n", "row 3: '£5' in 'x' is not in the currency or unit of '$1'"),
        ("x,y\na,1\nb,2\n", "column 'x' holds no numbers"),
        (b"PAR1 cut short", "cannot be read"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_faulty_file_gets_a_message(cli, content, says):
    found, err = cli(content)
    assert found is None and says in err


def test_a_row_of_data_is_never_the_header(cli):
    assert "found 'a', 'b'" in cli("a,b\n1,2\n3,4\n5,7\n", column="2")[1]


def test_what_is_dropped_is_reported(cli):
    found, err = cli(CLEAN + "f,NA,u\ng,,v\n", "--drop-missing")
    assert same(found, X) and found["dropped_rows"] == 2 and "dropped 2 rows" in err
    found, err = cli(LONE.replace("\n4", "\n\n4"))
    assert same(found, X) and "skipped 1 blank row" in err


def test_a_last_row_can_be_kept_or_dropped(cli):
    assert "--last-row keep" in cli("x\n1\n2\n3\n")[1]
    assert cli("x\n1\n2\n3\n", "--last-row keep")[0]["value"] == 2
    found, err = cli(CLEAN + "Total,1238.5\n", "--last-row drop")
    assert same(found, X) and "row 7" in err
    assert cli("x\n0\n1\n0\n1\n")[0]["value"] == 0.5


@pytest.mark.parametrize(("mark", "point", "comma"), [(",", 620.5, 4.117), (".", 4.117, 620.5)])
def test_an_ambiguous_number_needs_a_flag(cli, mark, point, comma):
    content = f"x\n1{mark}234\n7\n"
    found, err = cli(content)
    assert found is None and f"row 2: '1{mark}234'" in err and "--decimal" in err
    assert cli(content, "--decimal point")[0]["value"] == pytest.approx(point)
    assert cli(content, "--decimal comma")[0]["value"] == pytest.approx(comma)


def test_the_column_settles_an_ambiguous_number(cli):
    assert cli("x\n1,234\n0,766\n")[0]["value"] == 1
    assert cli("x\n1,234\n0.5\n")[0]["value"] == 617.25
    assert cli("id,x\na,1.234\nb,7\n")[0]["value"] == pytest.approx(4.117)
    found, err = cli("x\n1.250\n2.750\n")
    assert found["value"] == 2 and "--decimal comma" in err


SAMPLE = np.random.default_rng(1).lognormal(size=60)
USER = np.arange(60) // 3


@pytest.mark.parametrize(
    ("name", "value"),
    {
        "median": np.median(SAMPLE),
        "sd": SAMPLE.std(ddof=1),
        "var": SAMPLE.var(ddof=1),
        "sum": SAMPLE.sum(),
        "min": SAMPLE.min(),
        "max": SAMPLE.max(),
        "P5": np.percentile(SAMPLE, 5),
        "p99.9": np.percentile(SAMPLE, 99.9),
    }.items(),
)
def test_statistics(cli, name, value):
    assert cli(table(x=SAMPLE), f"--statistic {name}")[0]["value"] == pytest.approx(value)


def test_options_reach_the_library(cli):
    found, _ = cli(
        table(x=SAMPLE, user=USER, site=USER % 3),
        "--clusters user --strata site --method BASIC --confidence 0.8 --workers 1",
    )
    assert same(found, SAMPLE, clusters=USER, strata=USER % 3, method="basic", confidence_level=0.8)


@pytest.mark.parametrize("labels", [("control", "Treatment"), ("5", "10")])
@pytest.mark.parametrize("step", [1, -1])
def test_compare_goes_by_sorted_labels(cli, labels, step):
    arm = np.repeat(labels, 30)
    found, _ = cli(table(x=SAMPLE[::step], arm=arm[::step]), "--compare arm")
    assert found["value"] == pytest.approx(SAMPLE[30:].mean() - SAMPLE[:30].mean())
    assert found["compare"] == {"column": "arm", "first": labels[0], "second": labels[1]}


def test_the_text_says_which_minus_which(cli, capsys):
    Path("d.csv").write_text(table(x=SAMPLE, arm=np.tile(["b", "a"], 30)))
    assert main(["bootstrap", "d.csv", "--column", "x", "--compare", "arm", "--seed", "1"]) == 0
    assert capsys.readouterr().out.startswith("mean of 'x', 'b' minus 'a' (60 rows)\n")


def test_arms_are_independent_samples_with_their_own_designs(cli):
    found, _ = cli(
        table(x=SAMPLE, arm=np.repeat([0, 1], 30), user=USER, site=USER % 2),
        "--compare arm --clusters user --strata site",
    )
    halves = lambda x: (x[:30], x[30:])
    design = {"clusters": halves(USER), "strata": halves(USER % 2), "paired": False}
    assert same(found, halves(SAMPLE), lambda a, b: b.mean() - a.mean(), **design)


def test_clusters_in_both_arms_stay_whole(cli):
    """Users differ hugely, but each gains about 1: splitting them would lose that."""
    user, arm = np.arange(60) // 2, np.arange(60) % 2
    content = table(x=1000 * user + arm + SAMPLE / 100, arm=arm, user=user)
    found, _ = cli(content, "--compare arm --clusters user")
    assert found["value"] == pytest.approx(1, abs=0.02) and found["standard_error"] < 0.01


@pytest.mark.parametrize("statistic", ["mean", "p90", "max"])
def test_resamples_that_miss_an_arm_are_reported(cli, statistic):
    content = table(x=SAMPLE[:8], arm="abaaaaab", user=np.arange(8) // 2)
    found, err = cli(content, f"--compare arm --clusters user --statistic {statistic}")
    assert f"left out {200 - found['n_resamples']} resamples" in err


@pytest.mark.parametrize(
    ("labels", "flags", "says"),
    [
        ("abcdefgh", "--compare g", "arm 'a' has 1 value"),
        ("aaaaaaaa", "--compare g", "--compare needs at least 2 labels, but has only ['a']"),
        ("aaaabbbb", "--compare g --baseline c", "--baseline 'c' is not an arm"),
        ("aaaabbbb", "--relative", "need --compare"),
        ("aaaaaaab", "--compare g", "arm 'b' has 1 value"),
        ("aa bbbbb", "--compare g", "row 4: 'g' has a missing value"),
        ("aaaaaaaa", "--clusters g", "has 1 cluster"),
        ("aaabbbbb", "--strata g --clusters user", "row 5: cluster '1' lies in several strata"),
        ("aaaabbbb", "--strata site", "--strata 'site' is not a column"),
    ],
)
def test_a_faulty_design_gets_a_message(cli, labels, flags, says):
    found, err = cli(table(x=SAMPLE[:8], g=labels, user=np.arange(8) // 2), flags)
    assert found is None and says in err


def test_doubtful_labels_get_a_warning(cli):
    found, err = cli(table(x=SAMPLE[:6], g=["NA", "NA", "eu", "eu", "EU", "EU"]), "--strata g")
    assert found["strata"]["count"] == 3 and "'NA'" in err and "only in case" in err


def test_plot(cli):
    pytest.importorskip("matplotlib")
    assert cli(CLEAN.replace("x", "$x^$"), "--plot out.svg", column="$x^$")[0]
    assert "mean of '$x^$'" in Path("out.svg").read_text(encoding="utf-8")


def test_plot_never_overwrites_the_input(cli):
    assert "overwrite" in cli(CLEAN, "--plot ./data.svg", name="data.svg")[1]
    Path("link.svg").hardlink_to("data.svg")
    assert "overwrite" in cli(None, "--plot link.svg", name="data.svg")[1]
    assert Path("data.svg").read_text() == CLEAN


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_values_keep_their_labels_when_read_in_parallel(cli, name):
    value = np.random.default_rng(0).integers(2, size=400_000)
    Path("both.csv").write_text(table(arm=np.array(["A", "B"])[value], x=value))
    duckdb.sql(f"COPY (FROM 'both.csv') TO '{name}'")
    assert cli(None, "--compare arm", name=name)[0]["value"] == 1


@pytest.mark.parametrize("name", ["data.csv", "data.parquet"])
def test_a_large_file_keeps_its_order(cli, name):
    row = np.arange(260_000)
    x, user = np.random.default_rng(0).normal(size=row.size).round(3), row // 1000
    content = table(x=x, user=user, site=user % 3, y=np.where(row == 250_000, "", "1"))
    Path("all.csv").write_text(content)
    duckdb.sql(f"COPY (FROM 'all.csv') TO '{name}'")
    found, _ = cli(None, "--clusters user --strata site", name=name)
    assert same(found, x, clusters=user, strata=user % 3)
    assert f"row {250_001 + name.endswith('csv')}: 'y'" in cli(None, column="y", name=name)[1]


@pytest.mark.parametrize(
    ("content", "rows"),
    [
        (CLEAN.replace("a,", "Total,1238.5,\na,"), "row 2"),
        (CLEAN + "Total,1238.5,\nCount,5,\n", "rows 7, 8"),
        (CLEAN + "Mean,247.7,\nSD,551.6,\n", "rows 7, 8"),
        (CLEAN.replace("c,", "East total,-0.75,\nc,") + "West total,1239.25,\n", "rows 4, 8"),
    ],
)
def test_summary_rows_are_named_and_dropped(cli, content, rows):
    assert "--summary-rows drop" in cli(content)[1]
    found, err = cli(content, "--summary-rows drop")
    assert same(found, X) and rows in err


def test_no_header(cli):
    assert "--no-header" in cli(LONE[2:], column="1.5")[1]
    assert same(cli(CLEAN.split("\n", 1)[1], "--no-header", column="2")[0], X)


def test_units(cli):
    found, _ = cli(CLEAN.replace("a,", ",(ms),\na,"))
    assert same(found, X) and found["unit"] == "ms"
    found, _ = cli("x\n10%\n15%\n50%\n")
    assert (found["value"], found["unit"]) == (25, "%")
    assert cli("x\nyes\nNo\nno\nno\n")[0]["value"] == 0.25


def test_workbook(cli):
    book = pytest.importorskip("openpyxl").Workbook()
    for sheet, factor in ((book.active, 2), (book.create_sheet("Data"), 1)):
        for row in [["Title"], [], ["id", "x"], *(["a", factor * x] for x in X)]:
            sheet.append(row)
    book.save("d.xlsx")
    assert "--sheet" in cli(None, name="d.xlsx")[1]
    assert same(cli(None, "--sheet data", name="d.xlsx")[0], X)


@pytest.mark.parametrize(
    "content",
    [
        "id;x\na;kr. 1.299,-\nb;kr. 20,50\nc;kr. -7,-\n",
        "id;x\na;CHF 1'299.–\nb;CHF 20.50\nc;CHF 7.00-\n",
        "id,x\na,1299\nb,20.5\nc,-7\n\nSource: a survey\n\nLast updated 2020,\n",
        "x\n1299\n20.5\n-7\n\nSource: a survey\n",
    ],
)
def test_whole_amounts_and_notes(cli, content):
    assert cli(content)[0]["value"] == 437.5


def test_euros_with_three_digits_after_a_point_are_ambiguous(cli):
    content = "id,x\na,1.947 €\nb,882 €\nc,218 €\n"
    assert "may have decimals or thousands" in cli(content)[1]
    assert cli(content, "--decimal comma")[0]["value"] == pytest.approx(3047 / 3)


@pytest.mark.parametrize(
    "rows",
    [
        "A,1 A,5 A_Ergebnis,6 B,3 B,11 B_Ergebnis,14 Gesamtergebnis,20",
        "A,6 p,1 q,5 B,14 p,3 q,11 C,5 p,5 Grand_Total,25",
        "p,1 q,5 A,6 p,3 q,11 B,14",
        "A,1 B,3 A,5 B,11 A,5 Total_A,11 Total_B,14",
    ],
)
def test_subtotals(cli, rows):
    content = "id,x\n" + rows.replace(" ", "0\n").replace("_", " ") + "0"
    assert cli(content)[0] is None
    assert cli(content, "--summary-rows drop")[0]["value"] == 50


def test_repeated_labels_are_combined(cli):
    content = table(x=SAMPLE, a=USER % 2, b=USER // 2, c=USER // 10)
    found, _ = cli(content, "--clusters a --clusters b")
    assert found["clusters"]["count"] == 20 and same(found, SAMPLE, clusters=USER)
    groups = [record["group"] for record in cli(None, "--by c --by a")[0]]
    assert groups == ["0, 0", "0, 1", "1, 0", "1, 1"]


def test_open_document(cli):
    space = "urn:oasis:names:tc:opendocument:xmlns"
    text = '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
    cells = [
        text,
        *(f'<table:table-cell office:value-type="float" office:value="{x}"/>' for x in X),
    ]
    spaces = " ".join(f'xmlns:{x}="{space}:{x}:1.0"' for x in ("office", "table", "text"))
    rows = "".join(f"<table:table-row>{cell}</table:table-row>" for cell in cells)
    with zipfile.ZipFile("d.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="Data">{rows}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert same(cli(None, name="d.ods")[0], X)


def test_old_workbook(cli):
    book = pytest.importorskip("xlwt").Workbook()
    sheet = book.add_sheet("Data")
    for row, value in enumerate(["x", *X]):
        sheet.write(row, 0, value)
    book.save("d.xls")
    assert same(cli(None, name="d.xls")[0], X)


@pytest.mark.parametrize(
    ("encoding", "flags", "column", "labels"),
    [
        ("cp949", "", "매출", ["서울", "부산", "대구", "인천", "광주"]),
        ("cp932", "", "売上", ["東京", "大阪", "京都", "札幌", "福岡"]),
        ("cp1251", "--encoding cp1251", "Выручка", ["Омск", "Тула", "Уфа", "Сочи", "Пермь"]),
    ],
)
def test_code_pages(cli, encoding, flags, column, labels):
    content = table(city=labels, **{column: X}).encode(encoding)
    assert same(cli(content, flags, column=column)[0], X)
    assert "--encoding" in cli(content, "--encoding utf-8", column=column)[1]


def test_several_results(cli):
    flags = "--column y --statistic mean --statistic sd --ratio x/y"
    found, _ = cli(table(x=SAMPLE, y=USER), flags)
    expected = [SAMPLE.mean(), SAMPLE.std(ddof=1), 9.5, USER.std(ddof=1), SAMPLE.mean() / 9.5]
    assert [record["value"] for record in found] == pytest.approx(expected)


def test_groups_and_arms(cli, capsys):
    site, arm = np.repeat(["9", "10"], 30), np.tile(["a", "b", "c"], 20)
    flags = "--by site --compare arm --baseline b --relative"
    found, _ = cli(table(x=SAMPLE, site=site, arm=arm), flags)
    expected = mcxp.bootstrap(
        SAMPLE,
        by=site.astype(int),
        compare=arm,
        baseline="b",
        relative=True,
        n_resamples=200,
        rng=1,
    )
    assert [(int(x["group"]), x["arm"]) for x in found] == list(expected)
    for record, result in zip(found, expected.values(), strict=True):
        assert (record["baseline"], record["rows"]) == ("b", 20)
        assert [record["value"], record["pvalue"]] == pytest.approx([result.value, result.pvalue()])
    assert main(f"bootstrap data.csv --column x {flags} --resamples 99".split()) == 0
    header, *rows, caption = capsys.readouterr().out.splitlines()
    assert (header.split()[-1], len(rows)) == ("pvalue", 4) and "arm / baseline - 1" in caption
    assert len(cli(None, "--by site")[0]) == len(cli(None, "--compare arm")[0]) == 2


def test_several_results_are_drawn_as_a_forest(cli):
    pytest.importorskip("matplotlib")
    assert cli(table(x=SAMPLE, g=np.tile(["$a^$", "b"], 30)), "--by g --plot out.svg")[0]
    assert "for '$a^$'" in Path("out.svg").read_text(encoding="utf-8")


def test_block_length(cli):
    assert same(cli(table(x=SAMPLE), "--block-length 5")[0], SAMPLE, block_length=5)


def test_csv_keeps_labels_as_text(cli, capsys):
    Path("d.csv").write_text(table(x=SAMPLE, y=USER, arm=np.tile(["=1+1", "@a"], 30)))
    flags = "bootstrap d.csv --ratio x/y --column x --compare arm --resamples 99"
    assert main([*flags.split(), "--csv"]) == 0
    assert capsys.readouterr().out.count('"\'@a","\'=1+1"') == 2
    assert main(flags.split()) == 0
    assert "arm minus baseline" in capsys.readouterr().out

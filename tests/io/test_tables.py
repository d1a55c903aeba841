import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import landscape as ls
from landscape.results.summary import describe


@pytest.fixture
def read(tmp_path):
    def read(text, **columns):
        path = tmp_path / "data.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return ls.open_problem(path, **columns)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "t,v\n1,2.5\n2,-4\n3.25,1e3\n",
        '"t","v"\r\n"1","2.5"\r\n"2","-4"\r\n"3.25","1e3"',
        "\ufefft, v\n 1 , 2.5\n2, −4\n3.25, 1000\n",
        "t;v\n1;2,5\n2;-4\n3,25;1000\n",
        "t\tv\n1\t2.5\n2\t-4\n3.25\t1e3\n",
        "  t   v\n  1   2,5\n  2\t-4\n  3,25 1000\n",
        "Run 7, morning\n\n# a comment\nt,v\n1,2.5\n,\n2,-4\n\n3.25,1e3\n",
        "t,v\n(s),(m/s)\n1,2.5\n2,-4\n3.25,1e3\n",
        "t,v,\n1,2.5,\n2,-4,\n3.25,1e3,\n",
        "# t v\n1 2.5\n2 -4\n3.25 1e3\n",
        't,v\n1,2.5\n2,-4\n3.25,"1,000.00"\n',
        "t;v\n1;2,5\n2;-4\n3,25;1.000,0\n",
        "t;v\n1;2,5\n2;-4\n3,25;1\xa0000\n",
    ],
)
def test_forms_of_one_table(read, text):
    problem = read(text)
    assert problem.description.labels == ("t", "v")
    np.testing.assert_array_equal(problem.data, [[1, 2, 3.25], [2.5, -4, 1000]])


def test_a_table_with_no_header_keeps_its_first_row(read):
    np.testing.assert_array_equal(read("1,2\n3,4\n").data, [[1, 3], [2, 4]])


def test_one_plain_case_settles_a_column_of_thousands(read):
    np.testing.assert_array_equal(read('1,"2,000,000"\n2,"3,500"\n3,7\n').data[1], [2e6, 3500, 7])


def test_columns_by_name_case_or_number(read):
    text = 'site,Time,v,err\n"north, top",1,2,0.5\nsouth,3,4,0.25\n'
    np.testing.assert_array_equal(read(text, x="time", y="3", sigma="err").data, [[1, 3], [2, 4], [0.5, 0.25]])


def test_one_named_column_of_two_settles_the_other(read):
    np.testing.assert_array_equal(read("v,t\n1,2\n3,4\n", x="t").data, [[2, 4], [1, 3]])


def test_a_short_header_is_never_shifted(read):
    text = "t,v\n0,1,2\n0,3,4\n"
    with pytest.raises(ls.InputError, match="2 names over 3 columns"):
        read(text, x="t", y="v")
    np.testing.assert_array_equal(read(text, x="2", y="3").data, [[1, 3], [2, 4]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("t,v\n1,high\n2,3\n3,4\n", "line 2: 'high' in 'v' is text"),
        ("t,v\n1,1e999\n2,3\n", "too large"),
        ("t,v,w\n1,2,3\n2,3\n3,4,5\n", "line 3: it has 2 value"),
        ("t,v\n01/02/2024,1\n03/02/2024,2\n", "line 2: '01/02/2024' in 't' may have the day or the month first"),
        ("t,v\n2024-01-01,1\n2024-01-32,2\n", "line 3: '2024-01-32' in 't' is not a date"),
        ("t,v\n1,\n2,NA\n", "no row with a value"),
        ("t,v\n1,2\n2,3,4\n3,4\n", "line 3: it has 3 value"),
        ('t,v\n1,"1,234"\n2,567\n', "decimal mark or a thousands separator"),
        ("t;v\n1,5;1.234\n2;567\n", "decimal mark or a thousands separator"),
        ("t;v\n1;1,234.5\n2;1,5\n", "line 3: '1,5' in 'v' has a decimal ','"),
        ("t;v\n1;1,234.5\n2;1.234,5\n", "line 3: '1.234,5' in 'v' has a decimal ','"),
        ("a,b,c\n1,2,3\n", "Choose among them"),
        ("t,v\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        ("<0.1,5\n1,6\n2,8\n", "line 1: '<0.1' in 'column 1' is text"),
        ("t,v\n23:30,1\n23:50,2\n00:10,3\n", "line 4: '00:10' in 't' may be on the next day"),
        ("t,v\nJan-13,1\nJan-14,2\nJan-15,3\n", "may end with the day or with the year"),
        ("t,v\n2024-01-13,about 1\n2024-01-14,2\n2024-01-15,3\n", "line 2: 'about 1' in 'v' is text"),
        ("t,v\n9-Jan-2024,high\n14-Feb-2024,2\n15-Mar-2024,3\n", "line 2: 'high' in 'v' is text"),
        ("t,v\nFeb-27,1\nFeb-28,2\nFeb-29,3\n", "may end with the day or with the year"),
        ("t,v\n25/12/20,1\n25/12/21,2\n25/12/22,3\n", "may end with the day or with the year"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, cause):
    with pytest.raises(ls.InputError, match=cause):
        read(text)


@pytest.mark.parametrize("row", ["2,NaN", "2,", ",5", "#DIV/0!,1", "2,n/a", "2"])
def test_a_row_with_a_missing_value_is_dropped_and_counted(read, row):
    problem = read(f"t,v\n\n{row}\n1,2\n3,4\n5,6\n")
    np.testing.assert_array_equal(problem.data, [[1, 3, 5], [2, 4, 6]])
    assert problem.description.notes == ("1 row with a missing value dropped, at line 3",)


def test_a_gap_in_another_column_costs_no_row(read):
    assert read("t,v,note\n1,2,\n3,4,fine\n", x="t", y="v").points == 2


@pytest.mark.parametrize(
    "layout", ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%d %b %Y", '"%B %d, %Y"']
)
def test_dates_become_days_and_say_so(read, layout):
    dates = pd.to_datetime(["2024-02-03", "2024-01-31", "2024-03-01"])
    problem = read("when,v\n" + "".join(f"{date.strftime(layout)},{k}.5\n" for k, date in enumerate(dates)))
    np.testing.assert_array_equal(problem.data, [[3, 0, 30], [0.5, 1.5, 2.5]])
    assert problem.description.labels[0] == "when (days since 2024-01-31)"


def test_a_workbook(tmp_path):
    table = pd.DataFrame(
        {"When": pd.to_datetime(["2024-01-01 12:00", None, "2024-01-03 00:00"]), "v": [1.234, 5, 1e-9 / 3]}
    )
    with pd.ExcelWriter(tmp_path / "data.xlsx") as writer:
        table.to_excel(writer, index=False, startrow=2, startcol=1)
        writer.book.active["B1"] = "Run 7"
    problem = ls.open_problem(tmp_path / "data.xlsx", x="when")
    np.testing.assert_allclose(problem.data, [[0.5, 2], [1.234, 1e-9 / 3]], rtol=1e-15)
    assert problem.description.notes == ("1 row with a missing value dropped, at line 5",)
    (tmp_path / "data.xlsx").write_text("t,v")
    with pytest.raises(ls.InputError, match="not a workbook"):
        ls.open_problem(tmp_path / "data.xlsx")


def test_a_formula_may_name_columns(read):
    text = "X1,x2,k,y\n1,2,3,4\n5,6,7,8\n"
    problem = read(text, y="y", model="b*X1 + x2*y")
    assert (problem.layout.names, problem.description.labels) == (("b", "y"), ("X1, x2", "y"))
    assert ls.grid(problem, {}).loss.item() == np.mean([(1 + 2 - 4) ** 2, (5 + 6 - 8) ** 2])
    assert read(text, x="k", y="y", model="k*x + x2").layout.names == ("k",)


def test_too_many_rows_are_refused(read):
    with pytest.raises(ls.InputError, match="limit of 1,000,000 rows"):
        read("1,2\n" * 1_100_000)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_the_encodings_that_spreadsheets_save(read, encoding):
    assert read("t\tTemp °C\r\n1\t2\r\n3\t4\r\n".encode(encoding)).description.labels == ("t", "Temp °C")


def test_columns_called_x_and_y_are_those(read):
    np.testing.assert_array_equal(read("Y,x\n10,1\n20,2\n").data, [[1, 2], [10, 20]])


def test_only_an_exact_name_is_a_column_and_the_output_says_which(read):
    problem = read("Time,K,b,v\n1,300,7,2\n2,310,8,3\n", x="time", y="v", model="b*exp(-k*time)")
    assert problem.layout.names == ("k",)
    said = "columns: y is 'v', b is 'b', time is 'Time'; in the formula, b, time are columns"
    assert said in "\n".join(describe(ls.grid(problem, {})))
    with pytest.raises(ls.InputError, match="write Time and not time"):
        read("Time,v\n1,2\n", y="v", model="a*time")


@pytest.mark.parametrize(
    ("last", "note"),
    [
        ("Total,15,16.5", "of totals"),
        (",15,16.5", "of totals"),
        ("Mean:,3,3.3", "of totals"),
        ("#6,6,9", "commented out"),
    ],
)
def test_rows_that_are_no_points_are_left_out_and_counted(read, last, note):
    problem = read(f"site,t,v\na,1,2\nb,2,4.5\nc,3,1\nd,4,3\ne,5,6\n{last}\n", x="t", y="v")
    assert problem.points == 5
    [said] = problem.description.notes
    assert said.startswith(f"1 row {note}")
    assert said.endswith("at line 7")


@pytest.mark.parametrize(
    ("dates", "days"),
    [
        ("25/12/67 25/12/68 25/12/69", [0, 366, 731]),
        ("Jan-68 Jan-69 Jan-70", [0, 366, 731]),
        ("24-01-30 24-01-31 24-02-01", [0, 1, 2]),
        ("13/01/24 14/01/24 01/02/24", [0, 1, 19]),
        ("06:00 09:00 12:00", [0.25, 0.375, 0.5]),
    ],
)
def test_short_years_and_clock_times(read, dates, days):
    assert read("t,v\n" + "".join(f"{date},1\n" for date in dates.split())).data[0].tolist() == days


def test_a_row_of_bare_units_is_not_the_header(read):
    assert read("time,volt,amp\ns,mV,A\n1,2,3\n4,5,6\n", x="time", y="amp").description.labels == ("time", "amp")


def test_the_awkward_parts_of_workbooks(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    book.active.append([9, 9])
    book.active.sheet_state = "hidden"
    sheet = book.create_sheet()
    sheet.append(["t", None, "u", "v"])
    for hour in (6, 12, 18):
        sheet.append([datetime.time(hour), None, hour, "=C2*2"])
    sheet["XFD20000"] = "a note"
    book.save(path)
    np.testing.assert_array_equal(ls.open_problem(path, x="1", y="3").data, [[0.25, 0.5, 0.75], [6, 12, 18]])
    with pytest.raises(ls.InputError, match=r"line 2: .* is a formula with no saved value"):
        ls.open_problem(path, x="t", y="v")


def test_a_first_dated_row_with_no_value_is_noted(read):
    problem = read("day,level\n2024-01-13,\n2024-01-14,2\n2024-01-15,3\n")
    assert problem.description.labels[1] == "level"
    assert problem.description.notes == ("1 row with a missing value dropped, at line 2",)

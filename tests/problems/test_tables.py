import numpy as np
import pytest

import landscape as ls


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
    ],
)
def test_forms_of_one_table(read, text):
    problem = read(text)
    assert problem.labels == ("t", "v")
    np.testing.assert_array_equal(problem.data, [[1, 2, 3.25], [2.5, -4, 1000]])


def test_a_table_with_no_header_keeps_its_first_row(read):
    np.testing.assert_array_equal(read("1,2\n3,4\n").data, [[1, 3], [2, 4]])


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
        ("t,v\n1,2\n2,NaN\n", "line 3: 'NaN' in 'v' is missing"),
        ("t,v\n1,\n2,3\n3,4\n", "line 2: '' in 'v' is missing"),
        ("t,v\n#DIV/0!,1\n2,3\n3,4\n", "line 2: '#DIV/0!' in 't' is missing"),
        ("t,v\n1,high\n2,3\n3,4\n", "line 2: 'high' in 'v' is not a plain number"),
        ("t,v\n1,1e999\n2,3\n", "too large"),
        ("t,v\n1,2\n2\n3,4\n", "line 3: it has 1 value"),
        ("t,v\n1,2\n2,3,4\n3,4\n", "line 3: it has 3 value"),
        ('t,v\n1,"1,234"\n2,567\n', "decimal mark or a thousands separator"),
        ("t;v\n1,5;1.234\n2;567\n", "decimal mark or a thousands separator"),
        ("a,b,c\n1,2,3\n", "Choose among them"),
        ("t,v\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        (b"t,\xb5\n1,2\n", "not UTF-8"),
    ],
)
def test_what_cannot_be_read_is_named(read, text, cause):
    with pytest.raises(ls.InputError, match=cause):
        read(text)

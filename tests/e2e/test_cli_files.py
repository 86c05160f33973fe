"""The files that the gradwire command reads: each gives the right numbers, or names its fault."""

import io
from pathlib import Path

import numpy as np
import pytest
from cli import Cli
from support import DTYPES, model, unary, versions

ECHO = model("(double[N, 2] x, int64[N] k) => (double[N, 2] y, int64[N] j) {y = Neg(x) j = Neg(k)}")
NEGATED = {"y": [[-1.5, 2], [-1234.5, -0.125]], "j": [-1, 0]}


@pytest.fixture
def cli(server, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client.put("echo", ECHO)
    return Cli(server.address)


def saved(name, content):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def test_reads_csv_as_people_save_it(cli):
    for text, options in [
        ("x0,x1,k\n1.5,-2,1\n1234.5,0.125,0", ""),
        ("\ufeffK;X_2;X_1\r\nTRUE;-2;1,5\r\n\r\nfalse;0,125;1234,5\r\n;;\r\n", ""),
        ("Trial 3, by k\rk\r\rx[0]\tx[1]\tk\t\r+1.5\t-2\t1.0\t\r1.2345E3\t.125\t0\t\r", ""),
        ('"note", "x0", "x1", "k"\n"a,\n""b""", "1,5", "-2", "1"\n, "1234,5", "0,125", 0\n', ""),
        ("sep=|\nk|a b|c\n1|1.5|-2\n0|1234.5|0.125\n", "--columns 'x=A b..c'"),
        ("1;1,5;-2\n0;1234,5;0,125\n", "--no-header --columns x=2,3 --columns k=1"),
        ("x0;x1;k\n1,500;-2;1\n1234,5;0,125;0\n", ""),
    ]:
        assert cli.json(f"eval echo {saved('a.CSV', text)} {options}")["tensors"] == NEGATED, text


def test_names_what_is_wrong_with_csv(cli):
    for text, mention in [
        ("x0,x1,k\r\n1,2,3\r\n\r\n1,,3\r\n", "a.csv, line 4, column 'x1': expected a number"),
        ("x0,x1,k\nkg,m,-\n", "line 2, column 'x0': expected a plain, finite number, got 'kg'"),
        ("x0,x1,k\n1,NaN,3\n", "'NaN'"),
        ("x0,x1,k\n1,2,0.5\n", "column 'k': expected a whole number"),
        ("x0,x1,k\n1,2,9007199254740993\n", "column 'k': expected a whole number"),
        ("x0;x1;k\n1.234;2;3\n", "--decimal"),
        ('x0,x1,k\n"1,234",2.5,3\n', "decimal point and no thousands separators, got '1,234'"),
        ("x0;x1;k\n1.234;2,5;3\n", "decimal comma and no thousands separators, got '1.234'"),
        ("x0,x1,k\n1,5,2,3\n", "expected 3 cells, got 4"),
        ("x0,x1,k\n1,2\n", "expected 3 cells, got 2"),
        ('x0,x1,k,note\n1,2,3,"a\n1,2,3,b\n', "line 2: a quote is never closed"),
        ("id,x0,x1,k\n1,1,2,3\nTotal,1,2,3\n", "totals"),
        ("x0,x1,k\n1,2,3\n\nx0,x1,k,run\n4,5,6,2\n", "line 4: expected 3 cells, got 4"),
        ("x0,x1,k\n1,2.5-,3\n", "plain, finite number, got '2.5-'"),
        ("x0,x2,k\n1,2,3\n", "got 'x2'"),
        ("x0,x1,k,k\n1,2,3,4\n", "'k' is there more than once"),
        ("x,k\n1,2\n3,4\n", "expected the shape [N, 2] for 'x', got [2]"),
        ("a,b\n1,2\n", "expected 'x', 'k', but it has 'a', 'b'"),
        ("x0,x1,k\n", "no rows"),
        ("", "empty"),
        ("x0,x1,k\n1,2,3\n".encode("utf-16"), "not UTF-8"),
    ]:
        cli.fails(3, f"eval echo {saved('a.csv', text)}", mention)


def test_reads_json_by_tensor_by_column_and_by_row(cli):
    for text in [
        '\ufeff// Hi\r\n{"about": {"k": [""]}, "X": [[1.5, -2], [1234.5, 0.125]], "k": [1.0, 0]}',
        '{"x0": [1.5, 1234.5], "x1": [-2, 0.125], "k": [true, false]}',
        '[{"x": [1.5, -2], "k": 1, "note": null}, {"k": 0, "x": [1234.5, 0.125]}]',
    ]:
        assert cli.json(f"eval echo {saved('a.json', text)}")["tensors"] == NEGATED, text


def test_names_what_is_wrong_with_json(cli):
    for text, mention in [
        ('{"k": [1],\n "x": [1, 2,]}', "a.json: parse error at line 2, column 13"),
        ('{"x": [[1, 2], [3, null]]}', "key 'x' at [1, 1]: expected a number, got null"),
        ('{"x": [[1, 2], [3], [4, 5, 6]]}', "at [1]: expected 2 items as before, got 1"),
        ('{"x": [[1, 2], 3]}', "not nested as deeply"),
        ('{"x": [[1, 2, 3], [4, 5, 6]]}', "got [2, 3]"),
        ('{"k": [1], "k": [2]}', "twice"),
        ('{"k": [1, 2.5]}', "element [1]: expected a whole number"),
        ('[{"k": 1}, {}, {"k": 2}]', "record 2 has no key 'k'"),
        ('[{"k": 1}, 2]', "record 2 is not an object"),
        ("[" * 100_000, "nested too deeply"),
    ]:
        cli.fails(3, f"eval echo {saved('a.json', text)}", mention)


def test_reads_arrays_of_every_dtype_and_order(cli, client):
    inputs = ", ".join(f"float[N, 3, 4] {dtype}_in" for dtype in DTYPES)
    joined = ", ".join(f"{dtype}_in" for dtype in DTYPES)
    client.put("all", model(f"({inputs}) => (float[M, 3, 4] y) {{ y = Concat<axis=0>({joined}) }}"))
    arrays = {f"{dtype}_in": np.arange(24).reshape(2, 3, 4).astype(dtype) for dtype in DTYPES}
    for save, store in [
        (np.savez, lambda array: array.reshape(2, 12)),
        (np.savez_compressed, lambda array: array.astype(array.dtype.newbyteorder(), order="F")),
    ]:
        save("a.npz", **{name: store(array) for name, array in arrays.items()})
        cli("eval all a.npz -o y.npy")
        expected = np.concatenate(list(arrays.values()), dtype="float32")
        np.testing.assert_array_equal(np.load("y.npy"), expected, strict=True)


def test_large_integers_stay_exact(cli, client):
    client.put("same", unary("Identity(x)", "uint64"))
    np.save("x.npy", np.array([2**64 - 1], "uint64"))
    assert cli.json("eval same x.npy")["tensors"] == {"y": [2**64 - 1]}


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def test_refuses_damaged_arrays(cli):
    good = npy(np.ones((3, 2)))
    for content, mention in [
        (b"x0,x1\n1,2\n", "not a .npy file"),
        (good[:40], "cut short"),
        (good[:-1], "expected 48 bytes for float64[3, 2], got 47"),
        (good.replace(b"(3, 2), }" + b" " * 19, b"(9999999999999999999999, 2)}"), "no array can"),
        (good.replace(b"shape", b"shake"), "header is damaged"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff", "claims 4294967295 bytes"),
        (npy(np.ones((3, 2), "complex64")), "'<c8'"),
        (npy(np.ones((2, 3))), "expected the shape [N, 2] for 'x', got [2, 3]"),
    ]:
        cli.fails(3, f"eval echo k=1 {saved('x.npy', content)}", mention)
    np.savez("a.npz", x=np.ones((3, 2)))
    flipped = Path("a.npz").read_bytes().replace(b"\xf0\x3f", b"\xf1\x3f")
    cli.fails(3, f"eval echo k=1 {saved('a.npz', flipped)}", "a.npz, array 'x': CRC error")


def test_a_fault_late_in_the_data_publishes_nothing(cli, client):
    line = client.put("line", model("(double[N] x) => (double[N] y) { y = Mul(x, w) }", w=[1.0]))
    train = "train line --loss mse --chunk-rows 2"
    rows = saved("a.csv", "x,target\n" + "1,2\n" * 9 + "1,?\n")
    cli.fails(3, f"{train} {rows}", "line 11, column 'target'")
    cli.fails(3, f"{train} x=1,2,3,4,5 target=1,2,3", "'1,2,3': it ends after 3 rows")
    assert versions(client, "line") == [line.version]

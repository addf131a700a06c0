import pytest

from rl_cli.environments import UsageError, read_rows


def test_values_stay_as_written(tmp_path):
    path = tmp_path / "rows.jsonl"
    text = '\ufeff{"a": "007", "b": "x\u2028y"}\r\n\r\n{"a": 7, "b": "\\\\frac{1}{2}\\n\\ttext = 1\\nequals"}'
    path.write_bytes(text.encode())
    assert list(read_rows(path)) == [
        {"a": "007", "b": "x\u2028y"},
        {"a": 7, "b": "\\frac{1}{2}\n\ttext = 1\nequals"},
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (rb'{"a": "\frac{1}{2}"}', r"Write \\\\frac"),
        (rb'{"a": [{"b": "\boxed{1}"}]}', r"Write \\\\boxed"),
        (rb'{"a": "2 \times 3"}', r"Write \\\\times"),
        (rb'{"a": "\sqrt{2}"}', "each backslash twice"),
        (b'{"a": 1', "not valid JSON"),
        (b"[1, 2]", "not an object"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
    ],
)
def test_an_error_names_file_and_line(tmp_path, line, message):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(b"{}\n\n" + line)
    with pytest.raises(UsageError, match=rf"rows\.jsonl, line 3: .*{message}"):
        list(read_rows(path))


def test_a_missing_file_is_a_usage_error(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read .*absent\.jsonl"):
        list(read_rows(tmp_path / "absent.jsonl"))

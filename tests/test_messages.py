import pickle

from eigenfit._messages import InputError, Remedy

ERROR = InputError(
    "A {cell} is blank in {rows}.",
    Remedy("pass {}", "--missing"),
    "fill it in",
    Remedy("raise {}", "max_memory"),
    rows=[3, 8],
)


def test_python_is_offered_no_flags():
    assert str(ERROR) == "A {cell} is blank in rows 3, 8. Fill it in, or raise max_memory."


def test_another_side_words_the_same_remedies_its_own_way():
    worded = ERROR.worded({"--missing": "--missing"}.get, lambda rows: f"line {rows[0] + 2}")
    assert worded == "A {cell} is blank in line 5. Pass --missing, or fill it in."


def test_remedies_survive_the_trip_from_a_worker():
    copy = pickle.loads(pickle.dumps(ERROR))
    assert (str(copy), copy.remedies, copy.rows) == (str(ERROR), ERROR.remedies, [3, 8])
    assert isinstance(copy, ValueError)

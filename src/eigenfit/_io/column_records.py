"""The records of how a table's columns become numbers."""

from eigenfit._io.schema import (
    Family,
    Node,
    record,
)
from eigenfit._tables.preparation import CategoryInput, DateInput, Input, NumberInput, Preparation

INPUTS: Family[[], Input] = Family()


def _range(node: Node) -> tuple[float, float, float]:
    return node["median"].number(), node["minimum"].number(), node["maximum"].number()


@INPUTS.record("number_input", NumberInput, "name median minimum maximum had_blanks")
def _number_input(node: Node) -> NumberInput:
    return NumberInput(node["name"].text(), *_range(node), node["had_blanks"].flag())


@INPUTS.record("date_input", DateInput, "name median minimum maximum order had_blanks")
def _date_input(node: Node) -> DateInput:
    order = node["order"].optional(Node.one_of, ("dmy", "mdy", "ymd"))
    return DateInput(node["name"].text(), *_range(node), order, node["had_blanks"].flag())


@INPUTS.record("category_input", CategoryInput, "name levels")
def _category_input(node: Node) -> CategoryInput:
    levels = node["levels"].each(Node.text)
    node["levels"].require(0 < len(levels) == len(set(levels)), "be different labels")
    return CategoryInput(node["name"].text(), levels)


@record(
    "preparation",
    Preparation,
    "target inputs weights missing_codes on_globe n_unnamed_columns groups sigma other_targets "
    "from_frame",
)
def read_preparation(node: Node) -> Preparation:
    inputs, on_globe = node["inputs"].each(INPUTS.read), node["on_globe"].flag()
    names = {column.name for column in inputs}
    node["inputs"].require(0 < len(inputs) == len(names), "have different names")
    if on_globe:
        kinds = [type(column) for column in inputs[:2]]
        node["inputs"].require(kinds == [NumberInput] * 2, "start with a latitude and a longitude")
    return Preparation(
        target=node["target"].optional(Node.text),
        inputs=inputs,
        weights=node["weights"].optional(Node.text),
        missing_codes=node["missing_codes"].each(Node.text),
        on_globe=on_globe,
        n_unnamed_columns=node["n_unnamed_columns"].optional(Node.integer, low=len(inputs)),
        groups=node["groups"].optional(Node.text),
        sigma=node["sigma"].optional(Node.text),
        other_targets=node["other_targets"].each(Node.text),
        from_frame=node["from_frame"].flag(),
    )

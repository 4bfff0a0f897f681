"""The records of how a table's columns become numbers."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from eigenfit._io.schema import Family, Node, record
from eigenfit._tables.calendar import PERIODS, is_zone
from eigenfit._tables.preparation import (
    CategoryInput,
    DateInput,
    Input,
    NumberInput,
    Preparation,
)
from eigenfit._types import BLANK

INPUTS: Family[[], Input] = Family()
_QUANTITY = "name median minimum maximum had_blanks treatment parts"


def _quantity(node: Node, known_parts: Collection[str]) -> tuple[Any, ...]:
    numbers = (node[key].number() for key in ("median", "minimum", "maximum"))
    treatment = node["treatment"].optional(Node.one_of, ("value", "indicator", "ignored"))
    parts = node["parts"].optional(Node.each, Node.one_of, known_parts) or ()
    return node["name"].text(), *numbers, node["had_blanks"].flag(), treatment or "value", parts


@INPUTS.record("number_input", NumberInput, f"{_QUANTITY} decimal unit")
def _number_input(node: Node) -> NumberInput:
    decimal = node["decimal"].optional(Node.one_of, (".", ","))
    return replace(
        NumberInput(*_quantity(node, [BLANK])),
        decimal=decimal,
        unit=node["unit"].optional(Node.text),
    )


@INPUTS.record("date_input", DateInput, f"{_QUANTITY} order has_zone zone")
def _date_input(node: Node) -> DateInput:
    order = node["order"].optional(Node.one_of, ("dmy", "mdy", "ymd"))
    zone = node["zone"].optional(Node.text)
    node["zone"].require(zone is None or is_zone(zone), "be a time zone that this machine knows")
    return replace(
        DateInput(*_quantity(node, [BLANK, *PERIODS])),
        order=order,
        has_zone=node["has_zone"].optional(Node.flag),
        zone=zone,
    )


@INPUTS.record("category_input", CategoryInput, "name levels rare is_coded")
def _category_input(node: Node) -> CategoryInput:
    levels = node["levels"].each(Node.text)
    node["levels"].require(0 < len(levels) == len(set(levels)), "be different labels")
    rare = node["rare"].optional(Node.each, Node.integer) or ()
    is_coded = bool(node["is_coded"].optional(Node.flag))
    return CategoryInput(node["name"].text(), levels, rare, is_coded)


@record(
    "preparation",
    Preparation,
    "target inputs weights missing_codes on_globe n_unnamed_columns groups sigma other_targets "
    "from_frame on_plane crs classes exposure",
)
def read_preparation(node: Node) -> Preparation:
    inputs, on_globe = node["inputs"].each(INPUTS.read), node["on_globe"].flag()
    names = {column.name for column in inputs}
    node["inputs"].require(0 < len(inputs) == len(names), "have different names")
    on_plane = bool(node["on_plane"].optional(Node.flag))
    node.require(not (on_globe and on_plane), "not be on both the globe and a plane")
    if on_globe or on_plane:
        kinds = [type(column) for column in inputs[:2]]
        node["inputs"].require(kinds == [NumberInput] * 2, "start with the coordinates of a site")
    classes = node["classes"].optional(Node.each, Node.text) or ()
    node["classes"].require(len(classes) == len(set(classes)), "be different labels")
    exposure = node["exposure"].optional(Node.text)
    numbers = [column.name for column in inputs[2 * on_globe :] if isinstance(column, NumberInput)]
    node["exposure"].require(exposure in (None, *numbers), "name an input of numbers")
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
        on_plane=on_plane,
        crs=node["crs"].optional(Node.text),
        classes=classes,
        exposure=exposure,
    )

"""The records of how a table's columns become numbers."""

from collections.abc import Collection
from dataclasses import replace
from sys import float_info
from typing import Any

from eigenfit._io.legacy_columns import CappedCategory
from eigenfit._io.schema import KINDS, Family, Node, record
from eigenfit._tables.arrays import ArrayColumns
from eigenfit._tables.calendar import FLAGS, PERIODS
from eigenfit._tables.preparation import (
    CategoryInput,
    DateInput,
    Input,
    NumberInput,
    Preparation,
)
from eigenfit._tables.zones import is_zone
from eigenfit._types import BLANK

INPUTS: Family[[], Input] = Family()
_ANY = float_info.max
_QUANTITY = "name median minimum maximum had_blanks treatment parts placeholders"


def _quantity(node: Node, known_parts: Collection[str]) -> tuple[Any, ...]:
    numbers = (node[key].number() for key in ("median", "minimum", "maximum"))
    treatment = node["treatment"].optional(Node.one_of, ("value", "indicator", "ignored"))
    parts = node["parts"].optional(Node.each, Node.one_of, known_parts) or ()
    placeholders = node["placeholders"].optional(Node.each, Node.number, -_ANY, _ANY) or ()
    had_blanks = node["had_blanks"].flag()
    return node["name"].text(), *numbers, had_blanks, treatment or "value", parts, placeholders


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
        DateInput(*_quantity(node, [BLANK, *PERIODS, *FLAGS])),
        order=order,
        has_zone=node["has_zone"].optional(Node.flag),
        zone=zone,
    )


@INPUTS.record(
    "category_input", CategoryInput, "name levels is_coded", rare=lambda c: getattr(c, "rare", None)
)
def _category_input(node: Node) -> CategoryInput:
    levels = node["levels"].each(Node.text)
    node["levels"].require(0 < len(levels) == len(set(levels)), "be different labels")
    fields = node["name"].text(), levels, bool(node["is_coded"].optional(Node.flag))
    rare = node["rare"].optional(Node.each, Node.integer)
    return CappedCategory(*fields, rare) if rare else CategoryInput(*fields)


KINDS[CappedCategory] = KINDS[CategoryInput]


@record("array_columns", ArrayColumns, "statistics missing_codes seeks_placeholders exposure")
def read_array_columns(node: Node, width: int) -> ArrayColumns:
    return ArrayColumns(
        node["statistics"].floats(3, width),
        node["missing_codes"].each(Node.text),
        node["seeks_placeholders"].flag(),
        node["exposure"].optional(Node.integer, high=width - 1),
    )


@record(
    "preparation",
    Preparation,
    "target inputs weights missing_codes on_globe n_unnamed_columns groups sigma other_targets "
    "from_frame on_plane crs classes exposure seeks_placeholders",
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
        seeks_placeholders=bool(node["seeks_placeholders"].optional(Node.flag)),
    )

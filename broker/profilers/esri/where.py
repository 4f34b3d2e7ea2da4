"""The SQL of `where`, as a test of each row. As in SQL, a comparison with null is neither true nor false."""

import operator
import re
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
from lark import Lark, Token, Transformer, UnexpectedInput, v_args
from lark.exceptions import VisitError
from numpy.typing import NDArray

from broker.formats.filters.terms import MAX_PATTERN
from broker.model import query as q
from broker.model.errors import UsageError
from broker.model.time import Period, naive_utc
from broker.profilers.esri.table import Column, Table, column_named

MAX_LENGTH, MAX_TERMS = 100_000, 50
_GRAMMAR = r"""
    ?any: all (_OR all)*
    ?all: factor (_AND factor)*
    ?factor: predicate | "(" any ")" | NOT factor -> negation
    ?predicate: subject OPERATOR value -> comparison
        | NUMBER OPERATOR NUMBER -> constant
        | subject [NOT] _LIKE TEXT -> like
        | subject [NOT] _BETWEEN value _AND value -> between
        | subject [NOT] _IN "(" value ("," value)* ")" -> among
        | subject _IS [NOT] _NULL -> null
    subject: NAME | CASE "(" NAME ")"
    ?value: TEXT | NUMBER | _TYPED TEXT

    _OR.2: /or\b/i
    _AND.2: /and\b/i
    NOT.2: /not\b/i
    _LIKE: /like\b/i
    _BETWEEN: /between\b/i
    _IN: /in\b/i
    _IS: /is\b/i
    _NULL: /null\b/i
    _TYPED: /(date|timestamp)\b/i
    CASE.2: /(upper|lower)(?=\s*\()/i
    OPERATOR: /<>|!=|<=|>=|[=<>]/
    NAME: /[A-Za-z_]\w*|"\w+"/
    TEXT: /N?'(?:[^']|'')*'/
    NUMBER: /[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?/i
    %ignore /\s+/
"""
_OPERATORS = {"=": operator.eq, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
Mask = NDArray[np.bool_]


class Truth(NamedTuple):
    true: Mask
    false: Mask

    def unless(self, negation: object) -> "Truth":
        return Truth(self.false, self.true) if negation else self


class Subject(NamedTuple):
    column: Column
    match_case: bool


def _text(value: Token) -> str:
    return value.removeprefix("N")[1:-1].replace("''", "'") if value.type == "TEXT" else str(value)


@v_args(inline=True)
class _Tests(Transformer[Token, Truth]):
    def __init__(self, table: Table) -> None:
        self._table, self._terms = table, 0

    def any(self, *parts: Truth) -> Truth:
        return reduce(lambda one, other: Truth(one.true | other.true, one.false & other.false), parts)

    def all(self, *parts: Truth) -> Truth:
        return self.any(*(each.unless(True) for each in parts)).unless(True)

    def negation(self, negation: Token, part: Truth) -> Truth:
        return part.unless(negation)

    def subject(self, *words: Token) -> Subject:
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise UsageError(f"it has at most {MAX_TERMS} comparisons; use IN for a list")
        return Subject(column_named(words[-1]), len(words) == 1)

    def constant(self, left: Token, sign: Token, right: Token) -> Truth:
        true = np.full(len(self._table), _OPERATORS.get(sign, operator.ne)(float(left), float(right)))
        return Truth(true, ~true)

    def _known(self, column: Column) -> Mask:
        if column.name in self._table.numbers:
            return ~np.isnan(self._table.numbers[column.name])  # type: ignore[no-any-return]
        return self._table.matching(q.having(column.field)) if column.field else np.ones(len(self._table), bool)

    def _truth(self, subject: Subject, true: Mask) -> Truth:
        return Truth(true, ~true & self._known(subject.column))

    def _number(self, column: Column, value: Token) -> float:
        if value.type == "NUMBER":
            return float(value)
        if column.type != "Date" or not (moment := Period.parse(_text(value)).start):
            raise UsageError(f"{column.name} is compared with a {'date' if column.type == 'Date' else 'number'}")
        return float(np.datetime64(naive_utc(moment), "ms").astype(np.int64))

    def comparison(self, subject: Subject, sign: Token, value: Token) -> Truth:
        column = subject.column
        if sign not in _OPERATORS or sign == "=":
            return self.among(subject, None if sign == "=" else sign, value)
        if column.name not in self._table.numbers:
            raise UsageError(f"{column.name} is text, which is compared by =, <>, IN or LIKE")
        return self._truth(subject, _OPERATORS[sign](self._table.numbers[column.name], self._number(column, value)))

    def among(self, subject: Subject, negation: Token | None, *values: Token) -> Truth:
        column, texts = subject.column, tuple(map(_text, values))
        if column.name in self._table.numbers:
            true = np.isin(self._table.numbers[column.name], [self._number(column, each) for each in values])
        elif column.name == "stationId":
            true = self._table.matching(q.StationIds(tuple(map(str.lower, texts)) + texts))
        elif not column.field:
            raise UsageError(f"{column.name} cannot be searched")
        elif subject.match_case and not column.field.is_name:
            true = self._table.matching(q.Is(column.field, texts))
        else:
            true = self._table.matching(
                q.any_of(*(q.Compare(column.field, "=", each, subject.match_case) for each in texts))
            )
        return self._truth(subject, true).unless(negation)

    def like(self, subject: Subject, negation: Token | None, pattern: Token) -> Truth:
        if not subject.column.field or len(pattern) > MAX_PATTERN:
            raise UsageError(f"LIKE is for name, code, source and country, with at most {MAX_PATTERN} characters")
        query = q.Like(subject.column.field, _text(pattern).replace("\\", "\\\\"), subject.match_case)
        return self._truth(subject, self._table.matching(query)).unless(negation)

    def between(self, subject: Subject, negation: Token | None, low: Token, high: Token) -> Truth:
        signs = (Token("OPERATOR", ">="), Token("OPERATOR", "<="))
        return self.all(*map(self.comparison, [subject] * 2, signs, (low, high))).unless(negation)

    def null(self, subject: Subject, negation: Token | None) -> Truth:
        return Truth(~(known := self._known(subject.column)), known).unless(negation)


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="any", parser="lalr")


def rows_where(text: str, table: Table) -> Mask:
    if len(text) > MAX_LENGTH or len(re.findall(r"(?i)\b(not|and|or)\b", re.sub("'[^']*'", "", text))) > 2 * MAX_TERMS:
        raise UsageError(f"it has at most {MAX_LENGTH:,} characters and {MAX_TERMS} comparisons")
    try:
        truth: Any = _Tests(table).transform(_parser().parse(text))
    except UnexpectedInput as error:
        raise UsageError(f"it cannot be read at {text[error.pos_in_stream or 0 :][:40]!r}") from None
    except VisitError as error:
        raise error.orig_exc from None
    return truth.true  # type: ignore[no-any-return]

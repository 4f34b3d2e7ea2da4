"""Which of a gauge's series to resample: one for each concept, chosen before anything is downloaded."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from broker.model.errors import Problem
from broker.model.record import Record, Statistic
from broker.model.time import Days, Period, parse_duration
from broker.ontology.concepts import Ontology
from broker.orchestrator.completeness import Lesson, judged_days
from broker.orchestrator.gate import Gate
from broker.orchestrator.wanted import Resampling, concept_statistic, resulting_statistic


class Passed(NamedTuple):
    record: Record
    reason: str

    @property
    def problem(self) -> Problem:
        return self.record.problem(self.reason)


def choose(
    gate: Gate, records: Sequence[Record], how: Resampling, period: Period, *, any_statistic: bool
) -> tuple[list[Record], list[Passed]]:
    """Unless `any_statistic`, only a series that gives its concept's own statistic can be chosen."""
    rivals: defaultdict[tuple[str, ...], list[Record]] = defaultdict(list)
    passed = []
    for record in records:
        variable = record.variable
        statistic = resulting_statistic(variable, gate.ontology.concepts.get(variable.concept))
        length = parse_duration(variable.interval or variable.step)
        if not (any_statistic or statistic in _usual_statistics(record, gate.ontology)):
            passed.append(Passed(record, f"it is a {statistic}; ask for it with statistic={variable.statistic}"))
        elif variable.statistic.aggregates and length.longest > how.every.longest:
            passed.append(Passed(record, f"its values stand for {length}, which is longer than {how.every}"))
        else:
            what = variable.concept or variable.name or variable.code
            rivals[record.station_id or record.id, what, statistic, variable.datum, variable.basis].append(record)
    lessons = gate.lessons([record.id for each in rivals.values() if len(each) > 1 for record in each])
    chosen = set()
    for candidates in rivals.values():
        best, *others = sorted(candidates, key=lambda each: _merit(each, how, period, lessons.get(each.id)))
        chosen.add(best.id)
        passed += (Passed(each, f"{best.id} was chosen for this gauge") for each in others)
    return [record for record in records if record.id in chosen], passed


def _usual_statistics(record: Record, known: Ontology) -> tuple[Statistic, ...]:
    concept = known.concepts.get(record.variable.concept)
    return (concept_statistic(record.variable, concept),) if concept else (Statistic.MEAN, Statistic.TOTAL)


def _merit(record: Record, how: Resampling, period: Period, lesson: Lesson | None) -> tuple[object, ...]:
    """The lowest is best."""
    variable = record.variable
    step = parse_duration(variable.interval or variable.step)
    own = judged_days(Period(record.start, None if record.ongoing else record.end))
    covered = own.shared_with(Days.of(period)).size if record.start else 1
    if lesson:
        covered = round(
            min(covered, lesson.completeness(period)[1] * (judged_days(period).size if period.start else covered))
        )
    published = step == how.every and variable.statistic is not Statistic.INSTANTANEOUS
    # A provider's own days cannot be moved to another hour.
    fixed_days = how.sets_the_day and step.daily_or_longer
    too_sparse = step.longest > how.every.longest
    return (
        not covered,
        fixed_days,
        not published,
        not variable.statistic.aggregates and published,
        too_sparse,
        -covered,
        -step.longest,
        record.id,
    )

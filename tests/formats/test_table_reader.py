"""Tables as people save them. All of these are generated."""

import csv
import io
import random
from datetime import date, datetime, time, timedelta

import numpy as np
import openpyxl
import pytest

import broker
from broker.formats.base import read_file
from broker.model.errors import BrokerError, FormatError
from broker.model.options import ReadOptions, parse_options
from tests.support import gauge, store, times


@pytest.fixture
def table(read):
    """Each series as `station|variable|unit: time value; ...`."""

    def table(text, **settings):
        return [
            f"{each.record.station.code}|{each.record.variable.name}|{each.record.variable.written_unit}: "
            + "; ".join(
                f"{at}{'Z' * (each.zoned and not each.dated)} {value:g}"
                for at, value in zip(times(each.time, "D" if each.dated else "m"), each.value, strict=True)
            )
            for each in read(text, **settings)
        ]

    return table


@pytest.fixture
def problems(tmp_path):
    def problems(text, **settings):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return list(map(str, read_file(tmp_path / "t.csv", parse_options(ReadOptions, settings)).problems))

    return problems


def workbook(formats={}, **sheets):  # noqa: B006
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name.strip("_"))
        for row in rows:
            sheet.append(row)
        for column, shown in formats.items():
            for cell in sheet[column]:
                cell.number_format = shown
    book.save(saved := io.BytesIO())
    return saved.getvalue()


SPELLINGS = [
    *("%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M:%S"),
    *("%Y/%m/%d %H:%M", "%d %b %Y %H:%M", "%d-%b-%y %H:%M", "%B %d, %Y %H:%M", "%Y%m%d%H%M", "%H:%M %d.%m.%Y"),
    *("%d/%m/%y %Hh%M", "%Y%m%d %H:%M", "%y-%m-%d %H:%M", "serial", "apart", "parts"),
]


@pytest.mark.parametrize("seed", range(120))
def test_any_way_of_saving_gives_the_same_series(read, seed):
    chance = random.Random(seed)
    moments = [datetime(2021, 3, 10) + timedelta(minutes=405 * step) for step in range(20)]
    values = [[round(chance.uniform(-1, 1) * 10 ** chance.randrange(6), 2) for _ in moments] for _ in range(2)]
    spelling, separator = SPELLINGS[seed % len(SPELLINGS)], chance.choice(",;\t|")
    marks, grouping = chance.choice([".,", ",.", ". ", ",\xa0", ".'"]), chance.choice(["", ","])

    def when(moment):
        if spelling == "serial":
            return [f"{(moment - datetime(1899, 12, 30)) / timedelta(1):.5f}".replace(".", marks[0])]
        if spelling == "apart":
            return [f"{moment:%d.%m.%Y}", f"{moment:%H:%M}"]
        return list(moment.timetuple()[:5]) if spelling == "parts" else [moment.strftime(spelling)]

    names = {"apart": ["Date", "Time"], "parts": ["Year", "Month", "Day", "Hour", "Minute"]}.get(spelling, ["Date"])
    rows = [["Station", *names, "Débit (m³/s)", "Température [°C]"]] + [
        ["00417", *when(moment), *(f"{each:{grouping}.2f}".translate(str.maketrans(".,", marks)) for each in own)]
        for moment, *own in zip(moments, *values, strict=True)
    ]
    if chance.random() < 0.3:
        rows = [row[::-1] for row in rows]
    rows.insert(chance.randrange(2, 9), [""] * chance.randrange(4))
    rows = chance.choice([[], [["Río Jundiaí, March"], []], [["Exported", "2024-01-31"], ["By", "someone"]]]) + rows
    text = io.StringIO()
    quoting, end = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), chance.choice(["\n", "\r\n", "\r"])
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=end).writerows(rows)
    found = read(text.getvalue().encode(chance.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))
    found.sort(key=lambda each: each.record.variable.name)
    assert [(each.record.station.code, each.record.variable.name, each.record.variable.unit) for each in found] == [
        ("00417", "Débit", "m3 s-1"),
        ("00417", "Température", "degC"),
    ]
    assert [each.value.tolist() for each in found] == values
    assert found[0].time.tolist() == moments and found[0].local


CASES = {
    "local habits": ("Fecha;Caudal\n03/04/2021;1,25\n13/04/2021;2", "|Caudal|: 2021-04-03 1.25; 2021-04-13 2"),
    "a serial date": ("date,q\n44927,1\n44928,2", "|q|: 2023-01-01 1; 2023-01-02 2"),
    "no header": ("2021-03-01,1\n2021-03-02,2", "||: 2021-03-01 1; 2021-03-02 2"),
    "one row": ("date,flow\n2021-03-01,1.5", "|flow|: 2021-03-01 1.5"),
    "unknown words": ("Päivä;Virtaama\n1.3.2021;1,5\n2.3.2021;2", "|Virtaama|: 2021-03-01 1.5; 2021-03-02 2"),
    "spaces": (
        "date time q\n2021-03-01 10:00  1.5\n2021-03-01 11:00  2",
        "|q|: 2021-03-01T10:00 1.5; 2021-03-01T11:00 2",
    ),
    "months": ("month,q\n2021-03,1\n2021-04,2", "|q|: 2021-03-01 1; 2021-04-01 2"),
    "named months": ("mois;q\njanv. 2021;1\nfévr. 2021;2", "|q|: 2021-01-01 1; 2021-02-01 2"),
    "years": ("year,peak\n1999,1\n2000,2", "|peak|: 1999-01-01 1; 2000-01-01 2"),
    "unix": ("timestamp,q\n1614556800,1\n1614560400,2", "|q|: 2021-03-01T00:00Z 1; 2021-03-01T01:00Z 2"),
    "unix from 2023": ("time,q\n1700000040,1\n1700003640,2", "|q|: 2023-11-14T22:14Z 1; 2023-11-14T23:14Z 2"),
    "24:00": ("date,time,q\n2021-03-01,23:00,1\n2021-03-01,24:00,2", "|q|: 2021-03-01T23:00 1; 2021-03-02T00:00 2"),
    "hhmm": ("date,time,q\n2021-03-01,15,1\n2021-03-01,930,2", "|q|: 2021-03-01T00:15 1; 2021-03-01T09:30 2"),
    "a zone in the header": ("Time (UTC+1),q\n2021-03-01 10:00,1", "|q|: 2021-03-01T09:00Z 1"),
    "a zone in a column": ("time,tz,q\n2021-03-01 10:00,-03:00,1", "|q|: 2021-03-01T13:00Z 1"),
    "a zone above": ("Time zone: Europe/Paris\ntime,q\n2021-07-01 10:00,1", "|q|: 2021-07-01T08:00Z 1"),
    "two clocks": ("local time,time_utc,q\n2021-03-01 10:00,2021-03-01 13:00,1", "|q|: 2021-03-01T13:00Z 1"),
    "a row counter": (",id,date,q\n0,1,2021-03-01,5\n1,2,2021-03-02,6", "|q|: 2021-03-01 5; 2021-03-02 6"),
    "units in names": ("date,flow_cfs,level_m\n2021-03-01,1,2", "|flow|cfs: 2021-03-01 1", "|level|m: 2021-03-01 2"),
    "units in cells": ("date,level\n2021-03-01,1.5 m\n2021-03-02,2 m", "|level|m: 2021-03-01 1.5; 2021-03-02 2"),
    "no-data codes": ("date,q\n2021-03-01,-999\n2021-03-02,-1200", "|q|: 2021-03-01 nan; 2021-03-02 -1200"),
    "a total": (
        "date,q\n2021-03-01,1\n2021-03-02,2\nTotal,3\nChecked by the office",
        "|q|: 2021-03-01 1; 2021-03-02 2",
    ),
    "a logger": (
        '"TOA5","Weir","CR1000"\n"TIMESTAMP","RECORD","Lvl"\n"TS","RN","m"\n"","","Avg"\n"2021-03-01 10:00:00",7,1.5',
        "|Lvl|m: 2021-03-01T10:00 1.5",
    ),
    "long": (
        "site,date,parameter,value,unit\n7.10,2021-03-01,Q,1,l/s\n12E3,2021-03-01,Q,2,m3/s\n7.10,2021-03-02,Q,,",
        *("7.10|Q|l/s: 2021-03-01 1; 2021-03-02 nan", "12E3|Q|m3/s: 2021-03-01 2"),
    ),
    "a code like a date": ("station,date,q\n2.11.10,2021-03-01,1", "2.11.10|q|: 2021-03-01 1"),
    "stations across": ("date,00417,K447001\n2021-03-01,1,2", "00417||: 2021-03-01 1", "K447001||: 2021-03-01 2"),
    "stations over variables": (
        "Date,Blois,,Tours,\n,Q,H,Q,H\n,m3/s,m,m3/s,m\n2021-03-01,1,2,3,4",
        *(
            "Blois|Q|m3/s: 2021-03-01 1",
            "Blois|H|m: 2021-03-01 2",
            "Tours|Q|m3/s: 2021-03-01 3",
            "Tours|H|m: 2021-03-01 4",
        ),
    ),
    "dates across": (
        "station,2021-03-01,2021-03-02,2021-03-03\n00417,1,2,3\n00418,4,5,6",
        *("00417||: 2021-03-01 1; 2021-03-02 2; 2021-03-03 3", "00418||: 2021-03-01 4; 2021-03-02 5; 2021-03-03 6"),
    ),
    "stations under an unknown word": (
        "Paikka,date,q\nOulu,2021-03-01,1\nKemi,2021-03-02,2",
        *("Oulu|q|: 2021-03-01 1", "Kemi|q|: 2021-03-02 2"),
    ),
    "numbers under an unknown word": (
        "Paikka,date,q\n11,2021-03-01,1.5\n12,2021-03-01,2\n11,2021-03-02,3\n12,2021-03-02,4",
        *("11|q|: 2021-03-01 1.5; 2021-03-02 3", "12|q|: 2021-03-01 2; 2021-03-02 4"),
    ),
    "merged cells": (
        "station,date,q\nA,2021-03-01,1\n,2021-03-02,2\nB,2021-03-01,3\n,2021-03-02,4",
        *("A|q|: 2021-03-01 1; 2021-03-02 2", "B|q|: 2021-03-01 3; 2021-03-02 4"),
    ),
    "two exports in one file": (
        "#station_no;A\n#Timestamp;Value\n2021-03-01;1\n#station_no;B\n#Timestamp;Value\n2021-03-01;2",
        *("A||: 2021-03-01 1", "B||: 2021-03-01 2"),
    ),
    "a second header": (
        "date,q,h\n2021-03-01,1,2\ndate,h,q\n2021-03-02,4,3",
        *("|q|: 2021-03-01 1; 2021-03-02 3", "|h|: 2021-03-01 2; 2021-03-02 4"),
    ),
    "a station's name between rows": (
        "Station: A\ndate,q\n2021-03-01,1\nStation: B\n2021-03-01,2",
        *("A|q|: 2021-03-01 1", "B|q|: 2021-03-01 2"),
    ),
    "months across": ("Year,Jan,Feb,Mar\n2020,1,2,3", "||: 2020-01-01 1; 2020-02-01 2; 2020-03-01 3"),
    "hours across": ("date,06:00,18:00\n2021-03-01,1,2", "||: 2021-03-01T06:00 1; 2021-03-01T18:00 2"),
    "a lake's elevation": ("date,Elevation (m)\n2021-03-01,412.5", "|Elevation|m: 2021-03-01 412.5"),
    "a gauge that is a level": ("Datum;Pegel\n01.03.2021;312", "|Pegel|: 2021-03-01 312"),
    "three decimals": ("date;h\n2021-03-01;2.064\n2021-03-02;2.063", "|h|: 2021-03-01 2.064; 2021-03-02 2.063"),
    "another column decides": ("date;q;h\n2021-03-01;1.234;0,5", "|q|: 2021-03-01 1234", "|h|: 2021-03-01 0.5"),
    "only one order is even": (
        "time,q\n01/03/2021 23:00,1\n02/03/2021 00:00,2\n02/03/2021 01:00,3",
        "|q|: 2021-03-01T23:00 1; 2021-03-02T00:00 2; 2021-03-02T01:00 3",
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_layouts(table, problems, case):
    text, *expected = CASES[case]
    assert table(text) == expected and problems(text) == []


def test_a_month_s_days_across(read):
    rows = [["Year", "Month", *(f"D{day:02}" for day in range(1, 32))], [2021, 2, *range(1, 29), "", "", ""]]
    (series,) = read("\n".join(",".join(map(str, row)) for row in [*rows, [2021, 3, *range(1, 32)]]))
    assert [each.day for each in series.time.tolist()] == series.value.tolist() and len(series) == 59


@pytest.mark.parametrize(
    ("text", "cause", "setting", "expected"),
    [
        ("date;q\n03/04/2021;1\n05/04/2021;2", "date_order", {"date_order": "mdy"}, "2021-03-04 1; 2021-05-04 2"),
        ("date;q\n01/03/21;1\n02/03/21;2\n03/03/21;3", "date_order", {"date_order": "dmy"}, "2021-03-03 3"),
        ("date;q\n2021-03-01;987\n2021-03-02;1.234", "set decimal", {"decimal": "comma"}, "2021-03-02 1234"),
        ("date;q\n01.03.2021;1.234", "set decimal", {"decimal": "point"}, "2021-03-01 1.234"),
        ('date,q\n2021-03-01,"1,234"', "set decimal", {"decimal": "point"}, "2021-03-01 1234"),
        ("time,q\n2021-03-01 10:00 CST,1", "set timezone", {"timezone": "+08:00"}, "2021-03-01T02:00Z 1"),
    ],
)
def test_true_ambiguity_names_the_setting_that_decides(table, text, cause, setting, expected):
    with pytest.raises(FormatError, match=cause):
        table(text)
    assert table(text, **setting)[0].endswith(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("date,q\n13/03/2021,1\n03/14/2021,2", "put the day in different places"),
        ("date,q\n2021-11-03,1\n2021-12-03,1\n13/03/2021,2\n14/03/2021,2", "swapped their day and month"),
        (
            "date,q\n31/12/27,1\n01/01/99,2\n"
            + f"13/01/{date.today().year % 100 + 1},1\n13/01/{date.today().year % 100 + 2},1",
            "century",
        ),
        ('date,q,note\n2021-03-01,1,"a\n2021-03-02,2,b\n2021-03-03,3,c"', "line 2: a quotation mark"),
        ("Year,Oct,Nov,Dec,Jan\n2020,1,2,3,4", "year is not certain"),
        ("year,doy,q\n" + "".join(f"2021,{day},1.5\n" for day in range(9)), "most times are repeated"),
        ("Day,Jan,Feb\n1,5,6\n2,5,6", "name no date"),
        ("code,name\nA,Blois", "no table with a column of dates"),
        ("date,q\nyesterday,1\ntoday,2", "'yesterday' is not a date"),
    ],
)
def test_what_cannot_be_read_for_certain_is_refused(table, text, cause):
    with pytest.raises(FormatError, match=cause):
        table(text)


FAULTY = "date,q,h\n2021-03-01,1,2\n2021-03-02,3\n2021-02-30,1,2\n2021-03-04,1,5,2\n2021-03-05,1.2.3,2\n,1,2\n2021-03-01,7,8\n"


def test_every_fault_is_reported_in_one_pass_and_no_faulty_row_gives_a_value(table, problems, read):
    assert sorted(each.partition(": ")[0] for each in problems(FAULTY)) == [
        *("line 3", "line 4, column 1 (date)", "line 5", "line 6, column 2 (q)", "line 7"),
    ]
    assert table(FAULTY)[0] == "|q|: 2021-03-01 1; 2021-03-05 nan; 2021-03-01 7"
    assert "line 8 repeats the time of line 2" in read(FAULTY)[0].record.warnings[0]


def test_words_limits_and_zero_stay_distinct_and_flags_go_with_their_column(read):
    flow, level = read(
        "date;Q;Q flag;H;H flag\n2021-03-01;Ice;;1;estimated\n2021-03-02;<0,02;provisional;2;\n2021-03-03;0;;n/a;"
    )
    np.testing.assert_array_equal(flow.value, [np.nan, 0.02, 0])
    assert (flow.flags.to_pylist(), flow.censored.tolist()) == (["Ice", "provisional", ""], [0, 1, 0])
    assert (flow.quality.tolist(), level.quality.tolist()) == ([7, 3, 2], [4, 2, 7])


def test_depths_and_statistics_are_series_of_their_own(read):
    found = read("date,depth (m),T (°C)\n" + "".join(f"2021-03-0{day},{depth},4\n" for day in "12" for depth in "15"))
    assert [each.record.variable.basis for each in found] == ["depth 1 m", "depth 5 m"]
    found = read(
        "date,Flow max,Daily mean flow,Mean velocity,Total phosphorus,Rain\n2021-03-01,1,2,3,4,5", statistic="rain:sum"
    )
    assert [each.record.variable.statistic for each in found] == ["maximum", "mean", "", "", "total"]


def test_settings_say_what_a_table_leaves_out(table):
    assert table("date,Blois,Tours\n2021-03-01,1,2", variable="Discharge (l/s)") == [
        *("Blois|Discharge|l/s: 2021-03-01 1", "Tours|Discharge|l/s: 2021-03-01 2"),
    ]
    assert table("date,Blois\n2021-03-01,1", columns="stations") == ["Blois||: 2021-03-01 1"]


@pytest.mark.parametrize(
    ("encoding", "name"),
    [("cp1252", "Köfering"), ("cp1252", "São João"), ("cp1251", "Лена у села Табага"), ("utf-8", "流量 ✅")],
)
def test_names_keep_their_alphabet(read, encoding, name):
    assert read(f"station;date;q\n{name};2021-03-01;1\n".encode(encoding))[0].record.station.code == name


def test_the_encoding_can_be_set(read):
    assert (
        read("station;date;q\nŁódź;2021-03-01;1".encode("cp1250"), encoding="cp1250")[0].record.station.code == "Łódź"
    )


def test_a_workbook_s_cells_are_read_as_they_are_shown(table):
    rows = [["Station", "Date", "Time", "Level", "Moisture"], [417, date(2021, 3, 1), time(9, 30), 1.234, 0.45]]
    rows += [[417, date(2021, 3, 1), timedelta(1), "2,5", 0.5]]
    assert table(workbook({"A": "00000", "E": "0%"}, Notes=[["About"]], Data=rows)) == [
        "00417|Level|: 2021-03-01T09:30 1.234; 2021-03-02T00:00 2.5",
        "00417|Moisture|%: 2021-03-01T09:30 45; 2021-03-02T00:00 50",
    ]


def test_sheets_are_years_or_else_stations(table):
    first, second = ([["date", "q"], [date(year, 3, 1), year]] for year in (2020, 2021))
    assert table(workbook(_2020=first, _2021=second)) == ["|q|: 2020-03-01 2020; 2021-03-01 2021"]
    assert table(workbook(Blois=first, Tours=second)) == ["Blois|q|: 2020-03-01 2020", "Tours|q|: 2021-03-01 2021"]


@pytest.mark.parametrize("content", [workbook(A=[["date", "q"]])[:-200], b"\xd0\xcf\x11\xe0" + bytes(600)])
def test_a_damaged_workbook_says_how_to_save_it(table, content):
    with pytest.raises(FormatError, match="save it as .xlsx"):
        table(content)


@pytest.mark.parametrize("format", ["csv", "csv-excel"])
def test_our_own_csv_reads_back(tmp_path, format):
    own = [gauge("00417", values=[1.234, np.nan, 987], licence="CC0"), gauge("=A", hourly=True)]
    found = read_file(store(tmp_path / "a.csv", own, format), ReadOptions()).series
    for written, back in zip(own, found, strict=True):
        for column in ("time", "value", "quality", "bounds", "dated", "zoned"):
            np.testing.assert_array_equal(getattr(back, column), getattr(written, column))
        assert (back.record.station.code, back.record.licence) == (written.record.station.code, written.record.licence)
        assert back.record.variable.statistic == written.record.variable.statistic


@pytest.mark.parametrize("seed", range(300))
def test_a_damaged_table_is_read_or_explained(tmp_path, seed):
    chance = random.Random(seed)
    text = list(chance.choice([FAULTY, *(each[0] for each in CASES.values())]))
    for _ in range(chance.randrange(1, 5)):
        at = chance.randrange(len(text))
        text[at : at + chance.randrange(4)] = chance.choice(
            [*',;"\n:é 0-.#', "", "99999999999999999999", "date", "\n\n"]
        )
    (tmp_path / "t.csv").write_text("".join(text), encoding="utf-8")
    try:
        written = broker.convert(tmp_path / "t.csv", tmp_path / "out.csv", allow_partial=True)
    except BrokerError as error:
        assert len(str(error)) > 10
    else:
        assert written.values <= 3 * len(text)


@pytest.mark.parametrize("above", ["Time,Rain in 24 h (mm)", "Exported 2021-03-09 from logger 4711\nTime,Rain (mm)"])
def test_numbers_among_the_words_above_whole_values_do_not_make_the_space_a_separator(read, above):
    (series,) = read(above + "".join(f"\n2021-03-01 {hour:02}:00:00,{hour}" for hour in range(24)))
    assert series.value.tolist() == list(range(24))

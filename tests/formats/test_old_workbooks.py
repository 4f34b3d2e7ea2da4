import io
from datetime import datetime, time

import pytest
import xlwt

from broker import BrokerError
from tests.support import times


def test_an_xls_reads_with_its_codes_times_and_errors(read):
    book, file = xlwt.Workbook(), io.BytesIO()
    sheet, hidden = book.add_sheet("Data"), book.add_sheet("Old")
    hidden.visibility = 1
    rows = [
        (417, datetime(2021, 3, 1), time(23), 1.25),
        (417, datetime(2021, 3, 1), 1, 0),
        (417, datetime(2021, 3, 2), time(1)),
    ]
    for each in (sheet, hidden):
        for column, (label, form) in enumerate(
            {"Station": "00000", "Date": "DD/MM/YY", "Time": "[h]:mm", "Flow (l/s)": "0.0"}.items()
        ):
            each.write(0, column, label)
            for line, row in enumerate(rows, 1):
                if row[column:]:
                    each.write(line, column, row[column], xlwt.easyxf(num_format_str=form))
    sheet.row(3).set_cell_error(3, "#DIV/0!")
    book.save(file)
    (series,) = read(file.getvalue())
    assert (series.record.station.code, str(series.value.tolist())) == ("00417", "[1.25, 0.0, nan]")
    assert times(series.time) == ["2021-03-01T23:00", "2021-03-02T00:00", "2021-03-02T01:00"]
    with pytest.raises(BrokerError, match="cut short"):
        read(file.getvalue()[:1500])

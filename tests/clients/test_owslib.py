"""OWSLib reads the WaterML 2.0 that we write."""

import numpy as np
import pandas as pd
from lxml import etree
from owslib.swe.observation.waterml2 import MeasurementTimeseriesObservation

from tests.support import gauge, written


def test_owslib_reads_times_values_and_unit():
    document = etree.fromstring(written([gauge(values=[1.5, np.nan, 3], hourly=True)], "waterml2"))
    observation = MeasurementTimeseriesObservation(document.find(".//{*}OM_Observation"))
    points = list(observation.get_result())
    np.testing.assert_array_equal([point.value for point in points], [1.5, np.nan, 3])
    assert points[2].datetime == pd.Timestamp("2021-03-01T02:00Z")
    assert (observation.observedProperty, observation.get_result().defaultTVPMetadata.uom) == ("Discharge", "m3/s")

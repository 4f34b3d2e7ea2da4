"""The parts of WaterML 1.1 that replies hold, for the WSDL. asmx.Member explains how they are written."""

PAYLOAD_TYPES = {
    "Note": "=string @title",
    "Property": "=string @name",
    "QueryInfoType": "creationTime:dateTime note:Note*",
    "SiteCode": "=string @network @siteID:int",
    "TimeZone": "@zoneOffset",
    "TimeZoneInfo": "defaultTimeZone:TimeZone",
    "GeogLocationType": "@srs",
    "LatLonPointType": "<GeogLocationType latitude:double longitude:double",
    "LatLonBoxType": "<GeogLocationType south:double west:double north:double east:double",
    "GeoLocation": "geogLocation:GeogLocationType",
    "SiteInfoType": """siteName siteCode:SiteCode* timeZoneInfo:TimeZoneInfo geoLocation:GeoLocation elevation_m:double
        verticalDatum siteProperty:Property*""",
    "VariableCode": "=string @vocabulary @default:boolean @variableID:int",
    "UnitsType": "unitName unitType unitAbbreviation unitCode",
    "TimeScale": "unit:UnitsType timeSpacing:float timeSupport:float @isRegular:boolean",
    "VariableInfoType": """variableCode:VariableCode* variableName variableDescription valueType dataType
        generalCategory sampleMedium unit:UnitsType note:Note* noDataValue:double timeScale:TimeScale speciation""",
    "MethodType": "methodCode methodDescription @methodID:int",
    "SourceType": "sourceCode organization sourceDescription citation @sourceID:int",
    "QualityControlLevelType": "qualityControlLevelCode definition @qualityControlLevelID:int",
    "QualifierType": "qualifierCode qualifierDescription",
    "ValueCount": "=int @countIsEstimated:boolean",
    "TimePeriodType": "",
    "TimeIntervalType": """<TimePeriodType beginDateTime:dateTime endDateTime:dateTime beginDateTimeUTC:dateTime
        endDateTimeUTC:dateTime""",
    "Series": """variable:VariableInfoType valueCount:ValueCount variableTimeInterval:TimePeriodType method:MethodType
        source:SourceType qualityControlLevel:QualityControlLevelType""",
    "SeriesCatalog": "series:Series*",
    "Site": "siteInfo:SiteInfoType seriesCatalog:SeriesCatalog*",
    "SiteInfoResponseType": "queryInfo:QueryInfoType site:Site*",
    "Variables": "variable:VariableInfoType*",
    "VariablesResponseType": "queryInfo:QueryInfoType variables:Variables",
    "ValueSingleVariable": """=decimal @dateTime:dateTime @timeOffset @dateTimeUTC:dateTime @qualifiers @censorCode
        @methodCode @sourceCode @qualityControlLevelCode""",
    "TsValuesSingleVariableType": """value:ValueSingleVariable* qualifier:QualifierType*
        qualityControlLevel:QualityControlLevelType* method:MethodType* source:SourceType*""",
    "TimeSeriesType": "sourceInfo:SiteInfoType variable:VariableInfoType values:TsValuesSingleVariableType* @name",
    "TimeSeriesResponseType": "queryInfo:QueryInfoType timeSeries:TimeSeriesType*",
}

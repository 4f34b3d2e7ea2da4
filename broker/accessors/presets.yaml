# `rate` is our own courtesy, as none of these publishes a number that applies to every caller.
ana:
  title: "Brazil: ANA telemetry"
  type: ana
  url: https://telemetriaws1.ana.gov.br/ServiceANA.asmx/
  settings:
    licence: Not stated by the service
    attribution: Agência Nacional de Águas e Saneamento Básico (ANA)
    country: BRA
    language: pt
    codes: national
    timezone: "-03:00"
    rate: 2
bom:
  title: "Australia: Bureau of Meteorology, Water Data Online"
  type: kiwis
  url: https://www.bom.gov.au/waterdata/services
  settings:
    licence: Creative Commons Attribution
    attribution: Bureau of Meteorology, © Commonwealth of Australia
    country: AUS
    language: en
    variables: Water Course Discharge,Water Course Level
    series: DMQaQc.Merged.*
    qualities: 10:good,90:good,110:estimate,140:unchecked,210:poor
    rate: 2
ea:
  title: "England: Environment Agency hydrology"
  type: ea
  url: https://environment.data.gov.uk/hydrology/id/
  settings:
    licence: Open Government Licence 3.0
    attribution: Environment Agency
    country: GBR
    language: en
    rate: 5
geomet:
  title: "Canada: MSC GeoMet"
  type: geomet
  url: https://api.weather.gc.ca/collections/
  settings:
    licence: Environment and Climate Change Canada Data Servers End-use Licence
    attribution: "Data Source: Environment and Climate Change Canada"
    country: CAN
    language: en
    codes: national
    rate: 5
hic:
  title: "Flanders: navigable waterways (HIC)"
  type: kiwis
  url: https://hicws.vlaanderen.be/KiWIS/KiWIS
  settings:
    licence: Non-commercial; automated use needs an agreement with the HIC
    attribution: Flanders Hydraulics Research, Hydrological Information Centre
    country: BEL
    language: nl
    datasource: 4
    qualities: 11:good,111:good
    rate: 1
hubeau:
  title: "France: Hub'Eau hydrométrie"
  type: hubeau
  url: https://hubeau.eaufrance.fr/api/v2/hydrometrie/
  settings:
    licence: Licence Ouverte (Etalab)
    attribution: Hub'Eau, from the French hydrometric services
    country: FRA
    language: fr
    codes: national
    rate: 5
ina:
  title: "Argentina: INA Alerta Hidrológico"
  type: ina
  url: https://alerta.ina.gob.ar/a5/
  settings:
    licence: Not stated by the service
    attribution: Instituto Nacional del Agua (INA)
    language: es
    rate: 2
nasa-omi:
  title: "NASA: OMI total ozone at 0.25 degrees (OMTO3e)"
  type: omi
  url: https://cmr.earthdata.nasa.gov/search/granules.umm_json?short_name=OMTO3e&version=004
  settings:
    licence: NASA's open data
    attribution: NASA Goddard Space Flight Center (TOMS, OMI and OMPS teams)
    token_env: EARTHDATA_TOKEN
    hosts: acdisc.gesdisc.eosdis.nasa.gov, data.gesdisc.earthdata.nasa.gov
    rate: 2
nve:
  title: "Norway: NVE HydAPI"
  type: nve
  url: https://hydapi.nve.no/api/v1/
  settings:
    licence: Norwegian Licence for Open Government Data (NLOD)
    attribution: Norwegian Water Resources and Energy Directorate (NVE), HydAPI
    country: NOR
    language: "no"
    codes: national
    token_env: NVE_API_KEY
    rate: 4
nwis:
  title: "United States: USGS WaterServices, until it closes"
  type: nwis
  url: https://waterservices.usgs.gov/nwis/
  settings:
    licence: US public domain
    attribution: U.S. Geological Survey
    country: USA
    language: en
    codes: national
    hosts: nwis.waterservices.usgs.gov
    rate: 5
pegelonline:
  title: "Germany: PEGELONLINE, the last month on federal waterways"
  type: pegelonline
  url: https://www.pegelonline.wsv.de/webservices/rest-api/v2/
  settings:
    licence: Datenlizenz Deutschland – Zero – Version 2.0
    attribution: PEGELONLINE, Wasserstraßen- und Schifffahrtsverwaltung des Bundes
    language: de
    rate: 5
smhi:
  title: "Sweden: SMHI hydroobs"
  type: smhi
  url: https://opendata-download-hydroobs.smhi.se/api/version/1.0/
  settings:
    licence: CC BY 4.0
    attribution: SMHI
    country: SWE
    language: sv
    codes: national
    rate: 2
usgs:
  title: "United States: USGS Water Data"
  type: usgs
  url: https://api.waterdata.usgs.gov/ogcapi/v1/collections/
  settings:
    licence: US public domain
    attribution: U.S. Geological Survey
    language: en
    token_env: API_USGS_PAT
    rate: 2
vmm:
  title: "Flanders: other watercourses (VMM)"
  type: kiwis
  url: https://download.waterinfo.be/tsmdownload/KiWIS/KiWIS
  settings:
    licence: Modellicentie Gratis Hergebruik 1.0
    attribution: Vlaamse Milieumaatschappij (VMM)
    country: BEL
    language: nl
    datasource: 1
    rate: 1
whos:
  title: "WMO Hydrological Observing System"
  type: whos
  url: https://whos.geodab.eu/gs-service/services/essi/token/{token}/view/whos/om-api
  settings:
    licence: Each provider's own terms
    attribution: WMO Hydrological Observing System (WHOS) and its providers
    token_env: WHOS_TOKEN
    rate: 2

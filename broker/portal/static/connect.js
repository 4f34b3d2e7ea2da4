// This view's endpoints, and how tools use them.
import { about, base, session } from "./api.js";
import { card, code, fill, h, notice, sheet, table, tabs } from "./dom.js";
import { t } from "./language.js";

export function connectPage(main) {
  const root = session.token ? `${about.root}/token/TOKEN${about.view}` : base;
  const at = (path) => `${root}/${path}`;
  const values = at("om-api/observations?observedProperty=discharge&ontology=whos&limit=5&includeData=true&format=csv");
  const endpoints = [
    ["O&M API", "om-api/observations?limit=10", t("Series and their values, as JSON, CSV or NetCDF")],
    ["OGC API", "oapi", t("Stations, records and processes")],
    ["WaterOneFlow", "cuahsi_1_1.asmx?WSDL", "ulmo, pywaterml, HydroDesktop"],
    ["HIS Central", "hiscentral.asmx?WSDL", "HydroDesktop"],
    ["SOS 2.0", "sos?service=SOS&request=GetCapabilities", "OWSLib, Delft-FEWS"],
    ["THREDDS, OPeNDAP", "thredds/catalog.xml", "xarray, siphon, ncdf4"],
    ["USGS WaterServices", "gwis/site", "dataretrieval"],
    ["WMS", "wms?service=WMS&request=GetCapabilities", t("Maps of stations and grids")],
    ["ArcGIS", "ArcGIS/rest/services/WHOS/FeatureServer", "ArcGIS, QGIS"],
    ["CSW", "csw?service=CSW&request=GetCapabilities", "GeoNetwork, QGIS MetaSearch"],
    ["OAI-PMH", "oaipmh?verb=Identify", t("Harvesting by other catalogues")],
    ["OpenSearch", "opensearch/description", t("Search feeds")],
    ["WPS", "wps?service=WPS&request=GetCapabilities", t("Workflows")],
    ["SPS", "sps", t("Tasks that wait for data")],
  ];
  const how = (text, snippet) => [h("p", text), code(snippet)];
  const tools = tabs({
    QGIS: [
      how(t("Stations as points: in the Data Source Manager, add a WFS / OGC API - Features connection."), at("oapi")),
      how(t("A ready map: add a WMS/WMTS connection."), at("wms")),
      how(t("To search the catalogue: add this service in MetaSearch."), at("csw")),
    ],
    Python: [
      how(t("Values as a table:"), `import pandas as pd\n\nflows = pd.read_csv("${values}", dtype={"station": str})`),
      how(
        t("Through a standard client:"),
        `from owslib.ogcapi.features import Features\n\nstations = Features("${at(
          "oapi",
        )}").collection_items("stations", limit=100)`,
      ),
    ],
    R: [
      how(t("Values as a table:"), `flows <- read.csv("${values}", colClasses = c(station = "character"))`),
      how(t("Through a standard client:"), `stations <- sf::read_sf("OAPIF:${at("oapi")}", "stations")`),
    ],
  });
  const rows = endpoints.map(([name, path, use]) => [h("b", name), code(at(path)), use]);
  const own = session.token && notice("info", t("Put your token in the place of TOKEN."));
  fill(
    main,
    sheet(
      t("Connect"),
      t("Every address on this page serves “{title}” and nothing else.", { title: about.title }),
      own,
      card(t("From your tools"), tools),
      card(t("Endpoints"), table([t("Service"), t("Address"), t("For")], rows)),
    ),
  );
}

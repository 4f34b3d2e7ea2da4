"""Calls of the clients that have an environment of their own: `older.py NAME URL` prints what NAME gives, as JSON."""

import contextlib
import json
import sys


def ulmo(url):
    from ulmo.cuahsi import his_central, wof

    wsdl, plain = f"{url}/cuahsi_1_1.asmx?WSDL", {"suds_cache": None}
    his_central.core.HIS_CENTRAL_WSDL_URL = f"{url}/hiscentral.asmx?WSDL"
    sites = wof.get_sites(wsdl, **plain)
    infos = {code: wof.get_site_info(wsdl, code, **plain) for code in sites}
    (variable,) = infos["cases:H1"]["series"]
    return {
        "sites": sites,
        "variables": wof.get_variable_info(wsdl, **plain),
        "values": {
            f"{site} {code}": wof.get_values(wsdl, site, code, **plain)
            for site in sites
            for code in infos[site]["series"]
        },
        "cut": wof.get_values(wsdl, "cases:H1", variable, "2021-10-31", "2021-10-31T02:00", **plain),
        "services": his_central.get_services(),
        "near": his_central.get_services((0, 40, 1, 42)),
    }


def pywaterml(url):
    from pywaterml.waterML import WaterMLOperations

    water = WaterMLOperations(url=f"{url}/cuahsi_1_1.asmx?WSDL")
    info = water.GetSiteInfo("north:S1")
    variable = info["siteInfo"][0]["fullVariableCode"]
    return {
        "sites": water.GetSites(),
        "box": water.GetSitesByBoxObject([1, 46, 3, 48], "epsg:4326"),
        "variables": water.GetVariables(),
        "info": info,
        "values": water.GetValues("north:S1", variable, "2021-03-02", "2021-03-03"),
        "services": WaterMLOperations(url=f"{url}/hiscentral.asmx?WSDL").AvailableServices(),
    }


def dataretrieval(url):
    from dataretrieval import nwis

    nwis.WATERSERVICE_URL = nwis.WATERDATA_URL = nwis.PARAMCODES_URL = f"{url}/gwis/"
    tables = {
        "iv": nwis.get_iv(sites="H1", start="2021-10-30", end="2021-11-01"),
        "dv": nwis.get_dv(sites="D1", start="2020-01-01", end="2020-12-31"),
        "feet": nwis.get_dv(sites="S1", start="2021-03-01", end="2021-03-01", parameterCd="00060"),
        "like": nwis.get_dv(sites="north:A1", start="2021-03-01", end="2021-03-01"),
        "sites": nwis.get_info(bBox="1,46,3,50"),
        "series": nwis.get_info(sites="S1", seriesCatalogOutput=True),
    }
    found = {
        name: json.loads(each.reset_index().to_json(orient="records", date_format="iso"))
        for name, (each, _) in tables.items()
    }
    try:
        nwis.get_iv(sites="nowhere")
    except ValueError as error:
        found["error"] = str(error)
    return found


with contextlib.redirect_stdout(sys.stderr):
    result = globals()[sys.argv[1]](sys.argv[2])
print(json.dumps(result, default=str))

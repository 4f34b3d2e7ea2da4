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
    concurrency: "4"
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
    concurrency: "4"
pegelonline:
  title: "Germany: PEGELONLINE, the last month on federal waterways"
  type: pegelonline
  url: https://www.pegelonline.wsv.de/webservices/rest-api/v2/
  settings:
    licence: Datenlizenz Deutschland – Zero – Version 2.0
    attribution: PEGELONLINE, Wasserstraßen- und Schifffahrtsverwaltung des Bundes
    language: de
    concurrency: "4"

name: nightly-export
title: Harvest, export a view's daily values as NetCDF, and notify
schedule: "30 2 * * *"
inputs:
  view: The view to export
  to: {title: "E-mail addresses, callbacks or WNS users", default: ""}
  start: {title: "The first day, or none for the whole record", default: ""}
  variable: {title: The concept to export, default: river discharge}
  folder: {title: "Where to keep a copy, as VIEW-DATE.nc", default: ""}
steps:
  - steps:
      - {id: harvest, run: harvest, with: {view: "${view}"}, retry: 2}
      - id: export
        run: resample
        with: {view: "${view}", variable: "${variable}", every: 1D, start: "${start}", format: netcdf}
        retry: 2
      - if: ${folder}
        steps:
          - {run: save, with: {input: "${export.manifest}", path: "${folder}/${view}-${today}.nc.manifest.json"}}
          - {run: save, with: {input: "${export.file}", path: "${folder}/${view}-${today}.nc"}}
    on-failure:
      - if: ${to}
        run: notify
        with: {to: "${to}", subject: "The export of ${view} failed", text: "${failure}"}
  - if: ${to}
    run: notify
    with:
      to: ${to}
      subject: Daily ${variable} of ${view}, ${today}
      text: |
        ${export.series} series with ${export.values} values: ${export.file}
        Their sources and licences: ${export.manifest}
        The harvest had ${harvest.problems} problems.
outputs:
  file: ${export.file}
  manifest: ${export.manifest}
  series: ${export.series}

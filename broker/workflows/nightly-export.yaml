name: nightly-export
title: Harvest, export a view's daily discharge as NetCDF, and notify
schedule: "30 2 * * *"
inputs:
  view: The view to export
  to: {title: "E-mail addresses, callbacks or WNS users", default: ""}
  start: {title: "The first day, or none for the whole record", default: ""}
steps:
  - steps:
      - {id: harvest, run: harvest, with: {view: "${view}"}, retry: 2}
      - id: export
        run: resample
        with: {view: "${view}", variable: river discharge, every: 1D, start: "${start}", format: netcdf}
        retry: 2
    on-failure:
      - if: ${to}
        run: notify
        with: {to: "${to}", subject: "The export of ${view} failed", text: "${failure}"}
  - if: ${to}
    run: notify
    with:
      to: ${to}
      subject: Daily discharge of ${view}, ${today}
      text: |
        ${export.series} series with ${export.values} values: ${export.file}
        Their sources and licences: ${export.manifest}
        The harvest had ${harvest.problems} problems.
outputs:
  file: ${export.file}
  manifest: ${export.manifest}
  series: ${export.series}

name: ozone
title: Map and measure the Antarctic ozone hole on one day
inputs:
  date: The day, such as 2006-09-24
  bbox: {title: "West, south, east, north; it cuts the KMZ, the GeoTIFF and the NetCDF", default: ""}
  format: {title: "all, or any of kmz, geotiff, netcdf and png", default: all}
  sensor: {title: "An instrument's URN or a grid's id; by default any", default: "urn:hydrobroker:concept:total-ozone"}
  deadline: {title: Until when to wait for the grid, default: ""}
  email: {title: Who is told of the result or the failure, default: ""}
  callback: {title: An address that is told the same, default: ""}
steps:
  - id: siap
    run: siap
    with:
      sensor: ${sensor}
      date: ${date}
      process: ozone-products
      inputs: {date: "${date}", bbox: "${bbox}", format: "${format}"}
      title: the ozone hole on ${date}
      deadline: ${deadline}
      email: ${email}
      callback: ${callback}
outputs:
  png: {value: "${siap.png}", type: file}
  kmz: {value: "${siap.kmz}", type: file}
  geotiff: {value: "${siap.geotiff}", type: file}
  netcdf: {value: "${siap.netcdf}", type: file}
  summary: {value: "${siap.summary}", type: file}
  hole_area_km2: ${siap.hole_area_km2}
  gap_area_km2: ${siap.gap_area_km2}
  estimated_area_km2: ${siap.estimated_area_km2}
  minimum_du: ${siap.minimum_du}

name: gauge
title: Wait for a gauge's new values, and deliver them resampled as NetCDF
inputs:
  series: The series' id
  every: {title: The step to resample to, default: 1h}
  start: {title: "The first time; by default, what follows the latest value", default: ""}
  end: {title: "The last time, which is waited for", default: ""}
  unit: {title: The unit to convert to, default: ""}
  deadline: {title: Until when to wait for the values, default: ""}
  email: {title: Who is told of the result or the failure, default: ""}
  callback: {title: An address that is told the same, default: ""}
steps:
  - id: siap
    run: siap
    with:
      sensor: ${series}
      start: ${start}
      end: ${end}
      every: ${every}
      process: convert
      inputs: {every: "${every}", unit: "${unit}", format: netcdf}
      title: new values of ${series}
      deadline: ${deadline}
      email: ${email}
      callback: ${callback}
outputs:
  file: ${siap.file}
  values: ${siap.values}

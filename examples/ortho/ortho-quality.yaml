name: ortho-quality
title: Measure how far an image is shifted from the reference, and correct it
inputs:
  image: {title: The image as a NetCDF grid, type: file}
  reference: The id of the reference grid
steps:
  - {id: match, run: ortho-match, with: {input: "${image}", reference: "${reference}"}}
outputs:
  east: {value: "${match.east}", type: double}
  north: {value: "${match.north}", type: double}
  shifts: {value: "${match.shifts}", type: file}
  mask: {value: "${match.mask}", type: file}
  corrected: {value: "${match.corrected}", type: file}

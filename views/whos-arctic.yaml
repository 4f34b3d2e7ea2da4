id: whos-arctic
title: Arctic basins
description: >
  Everything north of 60 degrees, and the parts of the Ob, Yenisei, Lena, Mackenzie and Hudson Bay basins
  that lie south of it. The outline is approximate.
where:
  any:
    - bbox: [-180, 60, 180, 90]
    # Approximate: a few model-drawn points along each divide, which may be 200 km or more out.
    # For a study, make a view of your own from a surveyed outline.
    - within:
        type: MultiPolygon
        coordinates:
          - [[[59, 60], [59.5, 54], [63, 51.5], [72, 50], [80, 48], [90, 46], [97, 47.5], [107, 47], [111, 50],
              [116, 53.5], [124, 55.5], [134, 55.5], [139, 58], [141, 60], [59, 60]]]
          - [[[-131, 60], [-125, 55.5], [-118, 52], [-113.5, 48.7], [-104, 49.3], [-96.8, 45.6], [-91, 48],
              [-87, 49.8], [-81, 47.5], [-76, 48.3], [-71, 51.5], [-66, 54], [-63.5, 57], [-64, 60], [-131, 60]]]

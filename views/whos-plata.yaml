id: whos-plata
title: La Plata basin
description: The basins of the Paraná, Paraguay and Uruguay rivers. The outline is approximate.
where:
  # Approximate: a few model-drawn points along the divide, which may be 100 km or more out.
  # For a study, make a view of your own from a surveyed outline.
  within:
    type: Polygon
    coordinates:
      - [[-57.0, -36.2], [-61.0, -35.2], [-64.5, -33.5], [-65.0, -30.5], [-66.5, -26.5], [-66.9, -22.0],
         [-66.6, -19.0], [-64.5, -18.8], [-61.0, -17.8], [-59.3, -14.6], [-56.0, -14.1], [-53.3, -16.8],
         [-50.0, -16.2], [-47.3, -15.3], [-46.0, -19.0], [-43.6, -21.2], [-45.7, -23.8], [-48.8, -25.3],
         [-49.3, -28.3], [-53.6, -28.8], [-53.8, -31.6], [-55.0, -34.0], [-54.9, -35.0], [-57.0, -36.2]]

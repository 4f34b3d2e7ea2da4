// A map on the bundled outline, with the operator's tiles over it if there are any.
import { about } from "./api.js";
import { h } from "./dom.js";
import { country, t } from "./language.js";

const STYLES = {
  land: { fillColor: "#f6f4ee", fillOpacity: 1, color: "#a9c3cf", weight: 0.7 },
  lakes: { fillColor: "#cfe3ec", fillOpacity: 1, color: "#a9c3cf", weight: 0.5 },
  rivers: { color: "#8fbdd4", weight: 1 },
  borders: { color: "#c9c2b4", weight: 0.8 },
};
let outline;

export const corners = ([west, south, east, north]) => [
  [south, west],
  [north, east + 360 * (west > east)],
];
const wrapped = (longitude) => ((((longitude + 180) % 360) + 360) % 360) - 180;

/** West, south, east and north, as the broker takes them. */
export function sides(bounds) {
  const round = bounds.getEast() - bounds.getWest() >= 359.99;
  const [west, east] = round ? [-180, 180] : [wrapped(bounds.getWest()), -wrapped(-bounds.getEast())];
  return [west, Math.max(bounds.getSouth(), -90), east, Math.min(bounds.getNorth(), 90)].map(
    (each) => +each.toFixed(5),
  );
}

export function baseMap(element, signal, settings = {}) {
  const limits = {
    minZoom: 1,
    maxZoom: 18,
    maxBounds: [
      [-88, -300],
      [88, 300],
    ],
  };
  const map = L.map(element, { zoomControl: false, zoomAnimation: false, ...limits, ...settings });
  L.control.zoom({ position: "topright", zoomInTitle: t("Zoom in"), zoomOutTitle: t("Zoom out") }).addTo(map);
  map.attributionControl.setPrefix("Leaflet").addAttribution("Natural Earth");
  map.createPane("outline").style.zIndex = 100;
  if (about.map.url) L.tileLayer(about.map.url, { attribution: h("span", about.map.credit).outerHTML }).addTo(map);
  outline ??= fetch(new URL("outline.geojson", import.meta.url)).then((reply) => reply.json());
  outline.then(
    ({ features }) => signal.aborted || drawOutline(map, features),
    () => (outline = null),
  );
  const sizes = new ResizeObserver(() => map.invalidateSize());
  sizes.observe(element);
  signal.addEventListener("abort", () => {
    sizes.disconnect();
    map.remove();
  });
  return map;
}

function drawOutline(map, features) {
  const renderer = L.canvas({ pane: "outline", padding: 0.4 });
  const style = ({ properties }) => STYLES[properties.name];
  L.geoJSON(features.filter(style), { style, renderer, interactive: false }).addTo(map);
  const names = L.layerGroup().addTo(map);
  function label() {
    names.clearLayers();
    for (const { properties, geometry } of features) {
      const place = properties.code && geometry.coordinates.toReversed();
      const name = place && country(properties.code);
      if (place && properties.size * 2 ** map.getZoom() > 12 * name.length && map.getBounds().contains(place)) {
        const icon = L.divIcon({ className: "country", html: h("span", name) });
        names.addLayer(L.marker(place, { icon, pane: "outline", interactive: false, keyboard: false }));
      }
    }
  }
  map.on("moveend", label).whenReady(label);
}

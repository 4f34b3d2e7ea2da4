// The search's map: its stations, and the area that it is limited to.
import { button, h } from "./dom.js";
import { short, t } from "./language.js";
import { corners, sides } from "./map.js";
import { link } from "./route.js";

const AREA = { color: "#d9730d", weight: 2, fillOpacity: 0.06, interactive: false };

export class Markers {
  constructor(map, onpoint) {
    Object.assign(this, { map, onpoint, layer: L.layerGroup().addTo(map), area: L.layerGroup().addTo(map) });
    this.halo = L.marker([0, 0], {
      icon: L.divIcon({ className: "halo", iconSize: [34, 34] }),
      interactive: false,
      keyboard: false,
    });
  }

  /** On the copy of the world that is in sight. */
  near([longitude, latitude]) {
    return [latitude, longitude + 360 * Math.round((this.map.getCenter().lng - longitude) / 360)];
  }

  show(markers) {
    this.layer.clearLayers();
    const seen = new Map();
    for (const each of markers) {
      const place = this.near(each.at);
      const size = each.id ? 14 : 22 + 6 * Math.log10(each.count);
      const style = { "--reporting": `${(100 * each.reporting) / each.count}%` };
      const html = h(each.id ? ".pin" : ".cluster", { style }, !each.id && h("span", short(each.count)));
      // Stations in one place stand side by side. The list is the keyboard's way to them.
      const before = seen.get(`${place}`) ?? 0;
      seen.set(`${place}`, before + 1);
      const icon = L.divIcon({
        className: "",
        html,
        iconSize: [size, size],
        iconAnchor: [size / 2 - 12 * before, size / 2],
      });
      const marker = L.marker(place, { icon, keyboard: false }).addTo(this.layer);
      marker.bindTooltip(() => h("span", each.name ?? t("{n} station|{n} stations", { n: each.count })), {
        direction: "top",
      });
      marker.on("mouseover", () => this.onpoint(each.id)).on("mouseout", () => this.onpoint());
      marker.on("click", () =>
        each.id ? location.assign(link(`station/${each.id}`)) : this.map.setView(place, this.map.getZoom() + 2),
      );
    }
  }

  highlight(place) {
    if (place) this.halo.setLatLng(this.near(place)).addTo(this.map);
    else this.halo.remove();
  }

  limit(box, basin) {
    this.area.clearLayers();
    if (box) this.area.addLayer(L.rectangle(corners(box), AREA));
    if (basin) this.area.addLayer(L.geoJSON(basin, { ...AREA, style: AREA }));
  }

  /** The next drag draws a box. A key takes what is in sight, as it cannot drag. */
  boxButton(onbox) {
    const { map } = this;
    const surface = h(".drawing");
    const stop = () => {
      surface.remove();
      element.setAttribute("aria-pressed", false);
    };
    const element = button("tool", t("Draw a box"), ({ detail }) => {
      if (surface.isConnected) return stop();
      if (!detail) return onbox(sides(map.getBounds()));
      element.setAttribute("aria-pressed", true);
      map.getContainer().after(surface);
    });
    surface.onpointerdown = (down) => {
      const start = map.mouseEventToLatLng(down);
      const drawn = L.rectangle([start, start], AREA).addTo(map);
      surface.setPointerCapture(down.pointerId);
      surface.onpointermove = (move) => drawn.setBounds([start, map.mouseEventToLatLng(move)]);
      surface.onpointerup = (up) => {
        surface.onpointermove = null;
        drawn.remove();
        stop();
        if (Math.hypot(up.x - down.x, up.y - down.y) > 5) onbox(sides(drawn.getBounds()));
      };
    };
    return element;
  }
}

/** The polygons of a GeoJSON file, to about a metre, as text that is short enough for the address. */
export async function readBasin(file) {
  const polygons = (node) =>
    ({ Polygon: [node?.coordinates], MultiPolygon: node?.coordinates }[node?.type] ??
    (node ? (node.features ?? node.geometries ?? [node.geometry]).flatMap(polygons) : []));
  let found;
  try {
    found = polygons(JSON.parse(await file.text()));
  } catch {
    throw new Error(t("{name} is not a GeoJSON file.", { name: file.name }));
  }
  const text = JSON.stringify(found, (_, value) => (typeof value === "number" ? +value.toFixed(5) : value));
  if (!found.length) throw new Error(t("{name} holds no polygon.", { name: file.name }));
  if (text.length > 900_000)
    throw new Error(t("{name} has too many points. Simplify it to under 40,000.", { name: file.name }));
  return text;
}

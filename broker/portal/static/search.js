// The front page: a search, its list and its map.
import { about, api, may } from "./api.js";
import { addToBasket, basketButton } from "./basket.js";
import { button, debounced, empty, fill, h, notice, slot } from "./dom.js";
import { facets, viewTerms } from "./facets.js";
import { capital, language, t } from "./language.js";
import { baseMap, corners, sides } from "./map.js";
import { Markers, readBasin } from "./markers.js";
import { makeView } from "./operator.js";
import { link, listed, remember } from "./route.js";
import { datasetCard, isReporting, seriesName, span } from "./series.js";
import { searchBox } from "./suggest.js";

const FILTERS = ["text", "variable", "country", "source", "step", "start", "end", "bbox"];

export function searchPage(main, { state, signal }) {
  const [filters, summary, troubles] = [h(".filters"), slot(".summary"), h("")];
  const [list, datasets, mapElement] = [slot(".results"), slot(), h(".map", { "aria-label": t("Map") })];
  const box = searchBox({
    label: t("A river, a station or a variable, in any language"),
    value: state.text,
    ontext: (text) => change({ text }),
    onstation: (id) => location.assign(link(`station/${id}`)),
  });
  const heading = h(
    ".heading",
    h(about.view ? "h1" : "h1.hidden", about.title),
    about.description && h("p.muted", about.description),
  );
  const stage = h(".stage", { ondragover: (event) => event.preventDefault(), ondrop }, mapElement);
  fill(
    main,
    h(".explorer", h(".controls", heading, box, filters, troubles, summary), stage, h(".found", list, datasets)),
  );

  const map = baseMap(mapElement, signal);
  const markers = new Markers(map, (id) => {
    list.querySelectorAll("[data-id]").forEach((each) => each.classList.toggle("pointed", each.dataset.id === id));
  });
  const picker = h("input", {
    type: "file",
    accept: ".geojson,.json",
    hidden: true,
    onchange: () => useBasin(picker.files[0]),
  });
  stage.append(
    h(
      ".tools",
      markers.boxButton((bbox) => change({ bbox })),
      button("tool", t("Open a basin"), () => picker.click(), { title: t("Or drop a GeoJSON file on the map") }),
      picker,
    ),
    h(".key", h("span", h("i.pin.live"), t("Reporting")), h("span", h("i.pin"), t("Not reporting"))),
  );
  let [extent, fitting, drawing, searching] = [about.extent, false];

  function basin() {
    try {
      return state.basin && { type: "MultiPolygon", coordinates: JSON.parse(state.basin) };
    } catch {
      return { type: "MultiPolygon" }; // which the broker refuses, with its reason
    }
  }

  function ask(what, more, own) {
    const parameters = { ...Object.fromEntries(FILTERS.map((name) => [name, state[name]])), language, ...more };
    return api(`oapi/search/${what}`, { parameters, body: basin() || undefined, signal: own });
  }

  function change(changes) {
    Object.entries(changes).forEach(([name, value]) => (state[name] = `${value}` || undefined));
    delete state.at;
    remember("", state, true);
    search();
  }

  function ondrop(event) {
    event.preventDefault();
    useBasin(event.dataTransfer.files[0]);
  }

  async function useBasin(file) {
    try {
      if (file) change({ basin: await readBasin(file) });
    } catch (error) {
      fill(troubles, notice("bad", error.message));
    }
    picker.value = "";
  }

  function fit(box) {
    fitting = true;
    if (box) map.fitBounds(corners(box), { padding: [40, 40], maxZoom: 8, animate: false });
    else map.setView([20, 0], 2, { animate: false });
    fitting = false;
  }

  /** The list follows the map once that has been moved away from some of the results. */
  const area = () => state.at && !(extent && map.getBounds().contains(corners(extent))) && sides(map.getBounds());

  function search() {
    fill(troubles);
    markers.limit(state.bbox && listed(state.bbox).map(Number), undefined);
    searching = true;
    summary.show(async (own) => {
      const found = await ask("facets", {}, own);
      if (signal.aborted) return;
      [extent, searching] = [found.extent, false];
      markers.limit(state.bbox && listed(state.bbox).map(Number), basin());
      if (!state.at && extent) fit(extent);
      drawFilters(found);
      drawMarkers();
      return describe(found);
    });
    drawList();
    datasets.show(drawDatasets);
  }

  function drawFilters(found) {
    const [open, focused] = [filters.querySelector("[open]"), document.activeElement.id];
    const clear = () => (
      (box.firstChild.value = ""), change(Object.fromEntries([...FILTERS, "basin"].map((name) => [name, ""])))
    );
    fill(
      filters,
      facets(found, state, change),
      [...FILTERS, "basin"].some((name) => state[name]) && button("plain", t("Clear"), clear),
    );
    if (open) filters.querySelector(`[data-name=${open.dataset.name}]`).open = true;
    if (focused) document.getElementById(focused)?.focus();
  }

  function describe(found) {
    const names = found.alsoSearched.flatMap((each) => [
      each.label,
      ...["en", "fr", "es", "pt", "de", "ru", "zh"].map((one) => each.labels[one]),
    ]);
    const others = [...new Set(names)].filter((each) => each && each.toLowerCase() !== state.text.toLowerCase());
    async function addAll() {
      const { total, records } = await ask("records", { kind: "series", brief: true, limit: found.series });
      if (total > records.length)
        throw new Error(t("One download holds at most {n} series. Narrow the search.", { n: records.length }));
      addToBasket(records);
    }
    return [
      others.length &&
        h("p.also", { title: others.join(", ") }, h("b", t("Also searched for")), " ", others.join(", ")),
      found.partial && notice("warn", t("These results are not complete:"), " ", found.problems.join("; ")),
      h(
        ".row",
        h(
          "p",
          { role: "status" },
          h("b", t("{n} station|{n} stations", { n: found.stations })),
          " · ",
          t("{n} series", { n: found.series }),
        ),
        found.series &&
          button("plain", t("Add all to the basket"), () =>
            addAll().catch((error) => fill(troubles, notice("bad", error.message))),
          ),
        may("admin") && button("plain", t("Make a view"), () => makeView(viewTerms(state, basin()))),
      ),
    ];
  }

  async function drawMarkers() {
    drawing?.abort();
    const own = (drawing = new AbortController()).signal;
    try {
      const found = await ask("markers", { zoom: map.getZoom(), area: sides(map.getBounds().pad(0.1)) }, own);
      if (!signal.aborted) markers.show(found.markers);
    } catch (error) {
      if (!own.aborted) fill(troubles, notice("bad", error.message));
    }
  }

  function drawList() {
    const [inside, seen] = [area() || "", new Set()];
    async function page(after, own) {
      const found = await ask("stations", { area: inside, after }, own);
      const more = slot();
      const rows = found.stations.filter(({ id }) => !seen.has(id) && seen.add(id)).map(row);
      fill(more, found.next && button("more", t("Show more"), () => more.show((next) => page(found.next, next))));
      const note =
        inside &&
        !after &&
        h(
          "p.muted.inview",
          t("{n} in this part of the map", { n: found.total }),
          " ",
          button("plain", t("Show all"), () => change({})),
        );
      return [note, rows, more, !found.total && !inside && nothing()];
    }
    list.show((own) => page("", own));
  }

  function nothing() {
    if ([...FILTERS, "basin"].some((name) => state[name]))
      return empty(t("No station matches"), h("p", t("Try fewer words, or clear a filter.")));
    return empty(
      t("There are no stations here yet"),
      h("p", t("The operator adds sources, and their stations then appear here.")),
    );
  }

  function row({ id, series }) {
    const [{ station, source, title, bbox }] = series;
    const point = (place) => () => markers.highlight(place);
    const events = { onmouseenter: point(bbox), onfocusin: point(bbox), onmouseleave: point(), onfocusout: point() };
    const names = [...new Set(series.map((each) => capital(seriesName(each))))];
    const address = link(`station/${id}`, { series: series[0].id });
    return h(
      "article.result",
      { "data-id": id, ...events },
      h(series.some(isReporting) ? "i.pin.live" : "i.pin", {
        role: "img",
        "aria-label": series.some(isReporting) ? t("Reporting") : t("Not reporting"),
      }),
      h(
        "",
        h("a", { href: address }, station?.name || title),
        h("p.muted", [station?.code, source, span(series)].filter(Boolean).join(" · ")),
        h(
          "p.tags",
          names.map((each) => h("span", each)),
        ),
      ),
      basketButton(series.map((each) => each.id)),
    );
  }

  async function drawDatasets(own, after) {
    const found = await ask("records", { kind: "grid,metadata", limit: 10, after }, own);
    const more = slot();
    fill(more, found.next && button("more", t("Show more"), () => more.show((next) => drawDatasets(next, found.next))));
    const failed =
      found.sources &&
      found.partial &&
      notice("warn", t("These results are not complete:"), " ", found.problems.join("; "));
    return [
      !after && found.total && h("h2.divider", t("{n} other dataset|{n} other datasets", { n: found.total })),
      failed,
      found.records.map(datasetCard),
      more,
    ];
  }

  const [zoom, ...centre] = listed(state.at).map(Number);
  if (centre.length === 2 && [zoom, ...centre].every(Number.isFinite)) map.setView(centre, zoom);
  else fit(extent);
  let size = map.getSize();
  const moved = debounced((byUser) => {
    if (signal.aborted || searching) return;
    if (byUser) {
      state.at = `${[map.getZoom(), map.getCenter().lat.toFixed(4), map.getCenter().lng.toFixed(4)]}`;
      remember("", state);
      drawList();
    }
    drawMarkers();
  }, 60);
  map.on("moveend", () => fitting || moved(size.equals((size = map.getSize()))));
  addEventListener(
    "pointerdown",
    ({ target }) => filters.querySelectorAll("[open]").forEach((each) => (each.open = each.contains(target))),
    { signal },
  );
  search();
}

// A station: its hydrographs, who provides them, and how to get the same by other ways.
import { api, base, query, withToken } from "./api.js";
import { basketButton, markBasketButtons } from "./basket.js";
import { COLOURS, chart, fetchLines, hasDoubtful, iso } from "./chart.js";
import {
  button,
  card,
  check,
  code,
  debounced,
  empty,
  facts,
  field,
  fill,
  h,
  notice,
  shown,
  slot,
  tabs,
} from "./dom.js";
import { ago, capital, instant, language, seconds, t } from "./language.js";
import { baseMap } from "./map.js";
import { listed, remember, toggled } from "./route.js";
import { isReporting, seriesDetails, seriesName, span, stationName } from "./series.js";
import { searchBox } from "./suggest.js";

const DAY = 86400;
const find = async (parameters) =>
  (await api("oapi/search/records", { parameters: { kind: "series", limit: 500, language, ...parameters } })).records;

export function stationPage(main, route) {
  fill(
    main,
    shown(async () => {
      const own = await find(/^[0-9a-f]{40}$/.test(route.id) ? { station: route.id } : { id: route.id });
      if (!own.length) return empty(t("There is no such station"), h("a", { href: "#/" }, t("Search")));
      const others = listed(route.state.series).filter((id) => !own.some((each) => each.id === id));
      return page(own, others.length ? await find({ id: others }) : [], route);
    }),
  );
}

function page(own, others, { id, state, signal }) {
  const [first] = own;
  const [chooser, controls, plots, details, ways, place] = [
    h(".choices"),
    h(".range"),
    slot(".plots"),
    h(".stack"),
    h(".ways"),
    h(".map.small"),
  ];
  const chosen = () => [...own, ...others].filter((each) => listed(state.series).includes(each.id));
  const last = () => Math.max(...chosen().map((each) => (isReporting(each) ? Date.now() / 1000 : instant(each.end))));
  const latest = (days) => ({ start: iso(last() - days * DAY).slice(0, 10), end: "" });
  state.series ??= first.id;
  // Decades of readings would keep a provider busy for minutes, so they wait until they are asked for.
  const heavy = chosen().some(
    (each) => seconds(each.variable.step) < DAY && !(instant(each.start) > last() - 400 * DAY),
  );
  if (heavy && !(state.start || state.end || state.all)) Object.assign(state, latest(365));
  if (!chosen().length) state.series = first.id;

  function change(changes) {
    Object.assign(state, changes);
    state.all = state.start || state.end ? "" : "1";
    remember(`station/${id}`, state);
    draw();
  }

  async function compare(station) {
    const { variable } = chosen()[0] ?? first;
    const found = await find({ station, variable: variable.concept ?? variable.name }).catch(() => []);
    const likeness = (each) =>
      (each.variable.step === variable.step) + 2 * (each.variable.statistic === variable.statistic);
    const [best] = found.sort((a, b) => likeness(b) - likeness(a));
    if (!best || listed(state.series).includes(best.id)) return;
    if (![...own, ...others].some((each) => each.id === best.id)) others.push(best);
    change({ series: `${[...listed(state.series), best.id]}` });
  }

  function draw() {
    const focused = document.activeElement.id;
    const choice = (each) => {
      const name = [own.includes(each) ? "" : `${stationName(each)}: `, capital(seriesName(each))].join("");
      const onchange = () => change({ series: `${toggled(listed(state.series), each.id)}` });
      return check(h("span", h("b", name), h("small", seriesDetails(each), " · ", span([each]))), {
        id: each.id,
        checked: chosen().includes(each),
        onchange,
      });
    };
    const { variable } = chosen()[0] ?? first;
    const parameters = { variable: variable.concept ?? variable.name };
    fill(
      chooser,
      [...own, ...others].map(choice),
      searchBox({ label: t("Compare with another station"), onstation: compare, parameters }),
    );
    const date = (name) =>
      h("input", {
        id: name,
        type: "date",
        value: state[name]?.slice(0, 10),
        onchange: ({ target }) => target.value.startsWith("0") || change({ [name]: target.value }),
      });
    const spans = [
      [7, t("Week")],
      [31, t("Month")],
      [365, t("Year")],
      [3653, t("10 years")],
    ];
    fill(
      controls,
      h(
        ".tabs",
        spans.map(([days, name]) =>
          button("tab", name, () => change(latest(days)), { id: `last${days}`, disabled: !chosen().length }),
        ),
        button("tab", t("All"), () => change({ start: "", end: "" }), {
          id: "all",
          "aria-pressed": `${!(state.start || state.end)}`,
        }),
      ),
      field(t("From"), date("start")),
      field(t("To"), date("end")),
    );
    if (focused) document.getElementById(focused)?.focus();
    fill(ways, chosen().length && otherWays(chosen(), state));
    markBasketButtons();
    plots.show(drawPlots);
  }

  async function drawPlots(own) {
    const records = chosen();
    if (!records.length) return fill(details), empty(t("Choose a series to see it"));
    await new Promise(requestAnimationFrame); // until the page has its width
    const wanted = {
      ...state,
      most: Math.min(Math.max(3 * plots.clientWidth, 900), 6000),
      canonical: records.length > 1,
      signal: own,
    };
    const answers = await Promise.all(
      records.map((each) => fetchLines(each, wanted).catch((error) => ({ lines: [], notes: [], error }))),
    );
    if (own.aborted) return;
    const name = (record) =>
      (others.some((each) => records.includes(each)) ? `${stationName(record)}: ` : "") + capital(seriesName(record));
    const lines = answers
      .flatMap((each) => each.lines)
      .map((each, at) => {
        const label = [name(each.record), each.basis].filter(Boolean).join(", ");
        return { ...each, label, colour: COLOURS[at % COLOURS.length] };
      });
    fill(
      details,
      records.map((each, at) => provenance(each, answers[at].lines[0])),
    );
    const edges = lines.flatMap((each) => [each.points.keys().next().value, [...each.points.keys()].at(-1)]);
    const range = [
      state.start ? instant(state.start) : Math.min(...edges),
      state.end ? instant(state.end) + DAY * !state.end.includes("T") : Math.max(...edges),
    ];
    const onzoom = (span) => change(span ? { start: iso(span[0]), end: iso(span[1] + 1) } : { start: "", end: "" });
    const key = (each) => `${each.record.variable.concept} ${each.unit} ${each.clock === "local"}`;
    const layout = { range: [range[0], Math.max(range[1], range[0] + 60)], width: plots.clientWidth, onzoom };
    return [
      answers.map(({ error, notes, lines }, at) => [
        error && notice("bad", `${name(records[at])}: ${error.message} `, button("plain", t("Try again"), draw)),
        !error && !lines.length && notice("info", `${name(records[at])}: `, t("no values in this period")),
        notes.map((each) => notice("warn", each)),
      ]),
      [...new Set(lines.map(key))].map((each) =>
        chart(
          lines.filter((one) => key(one) === each),
          layout,
        ),
      ),
      lines.length &&
        h(
          "p.muted",
          t("Drag across the chart to zoom in. Double-click to see everything."),
          hasDoubtful(lines) && [" ", h("i.pin.doubtful"), " ", t("Estimated, suspect or censored")],
        ),
    ];
  }

  let width = innerWidth;
  addEventListener(
    "resize",
    debounced(() => signal.aborted || width === (width = innerWidth) || plots.show(drawPlots), 200),
    { signal },
  );
  requestAnimationFrame(() => {
    if (signal.aborted || !first.bbox) return;
    const at = [first.bbox[1], first.bbox[0]];
    const icon = L.divIcon({
      className: "",
      html: h(own.some(isReporting) ? ".pin.live" : ".pin"),
      iconSize: [16, 16],
    });
    L.marker(at, { icon, keyboard: false }).addTo(baseMap(place, signal, { scrollWheelZoom: false }).setView(at, 4));
  });
  draw();
  document.title = stationName(first);
  const status = own.some(isReporting) ? h("span.badge.whole", t("Reporting")) : h("span.badge", t("Not reporting"));
  const position = first.bbox && `${first.bbox[1].toFixed(4)}, ${first.bbox[0].toFixed(4)}`;
  return h(
    ".sheet.wide",
    h(
      ".row.title",
      h(
        "",
        h("h1", stationName(first), " ", status),
        h("p.muted", [first.station?.code, first.institution ?? first.source, position].filter(Boolean).join(" · ")),
      ),
      basketButton(() => listed(state.series), t("Add to the basket")),
    ),
    h(
      ".columns",
      h(".stack", card("", controls, plots), ways),
      h(".stack", card(t("Series"), chooser), details, first.bbox && place),
    ),
  );
}

function provenance(record, line) {
  const when = (text) => text && h("time", { datetime: text, title: text }, ago(text));
  return card(
    `${stationName(record)}: ${seriesName(record)}`,
    facts([
      [t("Provider"), [record.institution, record.source].filter(Boolean).join(" · ")],
      [t("Their name"), record.variable.name],
      [t("Licence"), record.licence ?? t("None is stated")],
      [t("Credit"), record.attribution],
      [t("Latest value"), when(record.last_value ?? record.end)],
      [t("Fetched"), when(line?.retrieved)],
      [t("Catalogued"), when(record.harvested)],
    ]),
  );
}

function otherWays(records, { start, end }) {
  const ids = records.map((each) => each.id);
  const several = ids.length > 1;
  const values = (format) =>
    `${base}/om-api/observations${query({
      observationIdentifier: ids,
      includeData: true,
      beginPosition: start,
      endPosition: end,
      unit: several ? "canonical" : "",
      format,
    })}`;
  const formats = { CSV: values("csv"), NetCDF: values("netcdf"), "WaterML 2.0": values("waterml2") };
  const sos = (each) => ({
    service: "SOS",
    version: "2.0.0",
    request: "GetObservation",
    featureOfInterest: each.station?.id ?? each.id,
    procedure: `procedure-${each.code}.${each.id.slice(-8)}`,
    beginPosition: start,
    endPosition: end,
  });
  const services = records.flatMap((each) => [
    ["SOS", `${base}/sos${query(sos(each))}`],
    ["OPeNDAP", `${base}/thredds/dodsC/${each.id}.nc`],
  ]);
  const given = Object.entries({ start, end, unit: !several && "original" })
    .filter(([, value]) => value)
    .map(([name, value]) => `, ${name}=${JSON.stringify(value)}`);
  return card(
    t("Get these values"),
    h(
      "p.row",
      Object.entries(formats).map(([name, href]) => h("a.button", { href: withToken(href), download: true }, name)),
    ),
    tabs({
      Python: [
        code(`import pandas as pd\n\nvalues = pd.read_csv(${JSON.stringify(formats.CSV)}, dtype={"station": str})`),
        h("p.muted", t("On the broker's own machine:")),
        code(`from broker import Broker\n\nvalues = Broker().get(${JSON.stringify(ids)}${given.join("")})`),
      ],
      [t("Service addresses")]: [...Object.entries(formats), ...services].map(([name, address]) => [
        h("p.muted", name),
        code(address),
      ]),
    }),
  );
}

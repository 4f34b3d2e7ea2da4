// Hydrographs. Each range is fetched anew, thinned by the broker to real peaks and troughs.
import { request } from "./api.js";
import { h } from "./dom.js";
import { instant, language, number, seconds, t, unit } from "./language.js";

export const COLOURS = ["#0e7c9b", "#c2571a", "#6a4fb3", "#2f8f46", "#b8336a", "#7a6a2e", "#3a5fcd", "#555555"];
const DOUBTFUL = ["estimate", "suspect", "poor"];
export const iso = (time) => new Date(time * 1000).toISOString().replace(/\.\d+/, "");

function readCsv(text) {
  const rows = [[]];
  for (const [, cell, end] of text.matchAll(/("(?:[^"]|"")*"|[^,\n]*)(,|\n)/g)) {
    rows.at(-1).push(cell.startsWith('"') ? cell.slice(1, -1).replaceAll('""', '"') : cell);
    if (end === "\n") rows.push([]);
  }
  const [names, ...rest] = rows.slice(0, -1);
  return rest.map((row) => Object.fromEntries(names.map((name, at) => [name, row[at]])));
}

/** A record may turn out to be several series. CSV is used as it can hold times of unknown zone. */
export async function fetchLines(record, { start, end, most, canonical, signal }) {
  const parameters = { observationIdentifier: record.id, includeData: true, format: "csv", maxPoints: most };
  Object.assign(parameters, { beginPosition: start, endPosition: end, unit: canonical ? "canonical" : "" });
  const rows = readCsv(await (await request("om-api/observations", { parameters, signal })).text());
  const notes = [...new Set(rows.flatMap((each) => [each.warnings, each.partial]).filter(Boolean))];
  const ids = [...new Set(rows.map((each) => each.series).filter(Boolean))];
  return {
    notes,
    lines: ids.map((id) =>
      line(
        record,
        rows.filter((each) => each.series === id),
        most,
      ),
    ),
  };
}

/** It is broken where values are missing, and where a longer time than usual has none. */
function line(record, rows, most) {
  const times = rows.map((each) => instant(each.time));
  const spacings = times
    .slice(1)
    .map((time, at) => time - times[at])
    .sort((a, b) => a - b);
  const usual = 1.6 * seconds(record.variable.step) || 10 * spacings[spacings.length >> 1];
  const thinned = rows[0].history.includes("thinned") ? (7 * (times.at(-1) - times[0])) / most : 0;
  const points = new Map();
  rows.forEach((row, at) => {
    if (times[at] - times[at - 1] > Math.max(usual, thinned))
      points.set((times[at] + times[at - 1]) / 2, { value: "" });
    // Values that share a time are all drawn.
    let time = times[at];
    while (points.has(time)) time += 1e-3;
    points.set(time, row);
  });
  const { unit, basis, time, retrieved } = rows[0];
  return {
    record,
    points,
    unit,
    basis,
    retrieved,
    clock: !time.includes("T") ? "date" : /T[\d:.]+$/.test(time) ? "local" : "UTC",
  };
}

const isDoubtful = (row) => row.value !== "" && (DOUBTFUL.includes(row.quality) || Boolean(row.censored));
export const hasDoubtful = (lines) => lines.some((each) => [...each.points.values()].some(isDoubtful));

function reading({ points, unit: own }, time) {
  const row = points.get(time);
  if (!row) return "–";
  const qualities = { estimate: t("estimated"), suspect: t("suspect"), poor: t("poor"), unchecked: t("unchecked") };
  const value =
    row.value === ""
      ? t("no value")
      : `${{ below: "< ", above: "> " }[row.censored] ?? ""}${number(+row.value)} ${unit(own)}`;
  const flags = [qualities[row.quality], row.flags].filter(Boolean).join(", ");
  return flags ? `${value} (${flags})` : value;
}

function ticks(plot, splits, axis, space, increment) {
  const styles = [
    [365 * 86400, { year: "numeric" }],
    [28 * 86400, { year: "numeric", month: "short" }],
    [86400, { month: "short", day: "numeric" }],
  ];
  const style = styles.find(([least]) => increment >= least)?.[1] ?? {
    day: "numeric",
    month: "short",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
  };
  return splits.map((each) => new Date(each * 1000).toLocaleString(language, { ...style, timeZone: "UTC" }));
}

/** A value with no neighbour would otherwise leave no mark. */
function lonePoints(plot, index) {
  const known = plot.data[index].flatMap((value, at) => (value === undefined ? [] : [[value, at]]));
  const few = known.length < plot.width / 12;
  return known
    .filter(([value], at) => value !== null && (few || (known[at - 1]?.[0] == null && known[at + 1]?.[0] == null)))
    .map(([, at]) => at);
}

/** Several points share a pixel, so the pointer's height chooses among them. The time shown is the first line's. */
function pointed(plot, index, nearest) {
  const [column, [left, top]] = [plot.data[index || 1], plot.pointer];
  const score = (at) =>
    Math.hypot(
      3 * (plot.valToPos(plot.data[0][at], "x") - left),
      column[at] === null ? 1e3 : plot.valToPos(column[at], "y") - top,
    );
  let best;
  for (let at = Math.max(plot.posToIdx(left - 4) - 1, 0); at <= plot.posToIdx(left + 4) + 1; at++) {
    const close = Math.abs(plot.valToPos(plot.data[0][at], "x") - left) <= 4;
    if (column[at] !== undefined && close && (best === undefined || score(at) < score(best))) best = at;
  }
  return best ?? nearest;
}

/** Lines in one unit and on one clock, each with a label and a colour. */
export function chart(lines, { range, width, onzoom }) {
  const column = (each, keep) => [
    [...each.points.keys()],
    [...each.points.values()].map((row) => (keep(row) ? +row.value : null)),
  ];
  const data = uPlot.join([
    ...lines.map((each) => column(each, (row) => row.value !== "")),
    ...lines.map((each) => column(each, isDoubtful)),
  ]);
  const grid = { stroke: "#e8edf0", width: 1 };
  const axis = { stroke: "#55656e", grid, ticks: grid, font: "12px system-ui, sans-serif" };
  const when = (time) =>
    iso(time)
      .slice(0, lines.every((each) => each.clock === "date") ? 10 : 16)
      .replace("T", " ");
  const clocks = { UTC: "UTC", local: t("Local time, zone unknown"), date: t("Date") };
  const element = h(".chart", { role: "img", "aria-label": lines.map((each) => each.label).join("; ") });
  const settings = {
    width,
    height: width < 600 ? 240 : 340,
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "Etc/UTC"),
    scales: { x: { range: (plot, low, high) => [range[0] ?? low, range[1] ?? Math.max(high, low + 3600)] } },
    axes: [
      { ...axis, space: 90, values: ticks },
      { ...axis, size: 62, label: unit(lines[0].unit), labelSize: 18, values: (plot, splits) => splits.map(number) },
    ],
    cursor: {
      move: (plot, ...place) => (plot.pointer = place),
      dataIdx: pointed,
      drag: { setScale: false },
      y: false,
      bind: { dblclick: () => () => onzoom() },
    },
    hooks: {
      setSelect: [
        (plot) =>
          plot.select.width > 4 &&
          onzoom([0, plot.select.width].map((each) => plot.posToVal(plot.select.left + each, "x"))),
      ],
    },
    series: [
      {
        label: clocks[(lines.find((each) => each.clock !== "date") ?? lines[0]).clock],
        value: (plot, time) => (time == null ? "–" : when(time)),
      },
      ...lines.map((each) => ({
        label: each.label,
        stroke: each.colour,
        fill: lines.length === 1 ? `${each.colour}18` : undefined,
        width: 1.4,
        points: { show: true, size: 4, fill: each.colour, filter: lonePoints },
        value: (plot, value, index, at) => {
          const [time, shown] = [at, plot.legend.idxs[0]].map((one) => plot.data[0][one]);
          return reading(each, time) + (time === shown || !each.points.has(time) ? "" : ` · ${when(time)}`);
        },
      })),
      ...lines.map(() => ({
        class: "hidden",
        label: " ",
        paths: () => null,
        stroke: "#e08a00",
        points: { show: true, size: 6, fill: "#ffd98a" },
      })),
    ],
  };
  new uPlot(settings, data, element);
  return element;
}

// Records in words.
import { base, withToken } from "./api.js";
import { h } from "./dom.js";
import { instant, step, t, unit } from "./language.js";

export const isReporting = ({ ongoing, end }) => ongoing || !end || instant(end) > Date.now() / 1000 - 30 * 86400;
export const seriesName = ({ variable }) => variable.label ?? variable.name;
export const stationName = ({ station, title }) => station?.name || station?.code || title;

export function seriesDetails({ variable }) {
  const statistics = {
    mean: t("mean"),
    total: t("total"),
    maximum: t("maximum"),
    minimum: t("minimum"),
    instantaneous: t("readings"),
  };
  const statistic = statistics[variable.statistic] ?? variable.statistic;
  return [step(variable.step), statistic, unit(variable.unit), variable.datum, variable.basis]
    .filter(Boolean)
    .join(", ");
}

/** The years that some records cover. */
export function span(records) {
  const years = (edge) =>
    records
      .map((each) => each[edge]?.slice(0, 4))
      .filter(Boolean)
      .sort();
  const [first, last] = [years("start")[0], records.some((each) => each.ongoing) ? t("now") : years("end").at(-1)];
  return first === last ? first ?? "" : `${first ?? "…"}–${last ?? "…"}`;
}

export function datasetCard(record) {
  const own = { href: `${base}/oapi/collections/discovery-metadata/items/${record.id}`, title: t("Metadata") };
  const grid =
    record.kind === "grid"
      ? [{ href: `${base}/thredds/ncss/${record.id}.nc?time=present`, title: t("Latest grid (NetCDF)") }]
      : [];
  const links = [...grid, ...record.links.slice(0, 3), own].map(({ href, title }) =>
    h("a", { href: withToken(href), rel: "noreferrer" }, title || href),
  );
  const about = [record.source, span([record]), record.licence].filter(Boolean).join(" · ");
  return h(
    "article.dataset",
    h("b", record.title),
    h("p.muted", about),
    record.abstract && h("p.abstract", record.abstract),
    h("p.row", links),
  );
}

// The series that have been chosen, and their download.
import { api, kept, withToken } from "./api.js";
import { button, card, check, empty, field, fill, form, h, options, sheet, shown, slot } from "./dom.js";
import { followJob, startJob } from "./jobs.js";
import { capital, language, step, t } from "./language.js";
import { link } from "./route.js";
import { seriesDetails, seriesName, span, stationName } from "./series.js";

export const basket = kept("basket", []);
const [choices, lastDownload] = [kept("download", {}), kept("downloading", "")];
const FORMATS = {
  csv: "CSV",
  "csv-excel": "CSV (Excel)",
  netcdf: "NetCDF",
  parquet: "Parquet",
  waterml2: "WaterML 2.0",
  waterml1: "WaterML 1.1",
  fews: "Delft-FEWS",
  json: "OM-JSON",
  rdb: "USGS RDB",
};
const PAGE = 50;

export function addToBasket(ids) {
  basket.set([...new Set([...basket.get(), ...ids])]);
}

const remove = (ids) => basket.set(basket.get().filter((each) => !ids.includes(each)));

/** `ids` may be a function, if they change. */
export function basketButton(ids, label) {
  const own = () => (ids.call ? ids() : ids);
  const element = label
    ? button("primary", label)
    : button("add", "", null, { "aria-label": t("Add to the basket"), title: t("Add to the basket") });
  element.isHeld = (held) => own().length > 0 && own().every((each) => held.has(each));
  element.onclick = () => (element.isHeld(new Set(basket.get())) ? remove : addToBasket)(own());
  element.setAttribute("aria-pressed", element.isHeld(new Set(basket.get())));
  element.dataset.basket = "";
  return element;
}

export function markBasketButtons() {
  const held = new Set(basket.get());
  document.querySelectorAll("[data-basket]").forEach((each) => each.setAttribute("aria-pressed", each.isHeld(held)));
}
addEventListener("kept", markBasketButtons);

export function basketPage(main, route) {
  const [progress, redraw] = [h(""), () => basketPage(main, route)];
  const follow = (id, save) =>
    fill(
      progress,
      card(
        t("Your download"),
        followJob(id, route.signal, { onresults: save, ongone: () => (lastDownload.set(""), fill(progress)) }),
      ),
    );
  if (lastDownload.get()) follow(lastDownload.get());
  if (!basket.get().length) {
    const hint = h("p", t("Add series from a search or from a station's page."));
    return fill(
      main,
      sheet(
        t("Basket"),
        "",
        card("", empty(t("The basket is empty"), hint, h("a.button", { href: "#/" }, t("Search")))),
        progress,
      ),
    );
  }

  async function download(given) {
    choices.set(given);
    const id = await startJob("extract", {
      ...given,
      unit: given.other || given.unit,
      other: undefined,
      ids: basket.get(),
    });
    lastDownload.set(id);
    follow(id, ({ file }) => h("a", { href: withToken(file.href), download: true }).click());
  }

  const before = choices.get();
  const select = (name, items) => h("select", { name }, options(items, before[name]));
  const date = (name) => h("input", { name, type: "date", value: before[name] });
  const steps = ["PT15M", "PT1H", "PT6H", "P1D", "P1M", "P1Y"].map((each) => [each, step(each)]);
  const settings = form(
    t("Download"),
    download,
    field(t("From"), date("start")),
    field(t("To"), date("end")),
    field(t("Step"), select("every", [["", t("As published")], ...steps])),
    field(t("Format"), select("format", Object.entries(FORMATS))),
    field(
      t("Unit"),
      select("unit", [
        ["canonical", t("One for each variable")],
        ["original", t("As published")],
      ]),
    ),
    field(t("Or this unit"), h("input", { name: "other", value: before.other, placeholder: "l/s" })),
    check(t("If a provider fails, take the rest"), {
      name: "allow_partial",
      value: "true",
      checked: Boolean(before.allow_partial),
    }),
  );

  async function rows(from) {
    const ids = basket.get().slice(from, from + PAGE);
    const { records } = await api("oapi/search/records", { parameters: { id: ids, limit: PAGE, language } });
    const more = slot();
    fill(
      more,
      basket.get().length > from + PAGE && button("more", t("Show more"), () => more.show(() => rows(from + PAGE))),
    );
    return [
      ids.map((id) =>
        row(
          id,
          records.find((each) => each.id === id),
        ),
      ),
      more,
    ];
  }

  function row(id, record) {
    const about = record
      ? [
          h("a", { href: link(`station/${record.station?.id ?? id}`, { series: id }) }, stationName(record)),
          h(
            "p.muted",
            [capital(seriesName(record)), seriesDetails(record), span([record]), record.licence]
              .filter(Boolean)
              .join(" · "),
          ),
        ]
      : [id, h("p.muted", t("No longer in the catalogue"))];
    return h(
      "article.item",
      h("", about),
      button("plain", t("Remove"), () => (remove([id]), redraw())),
    );
  }

  const title = h(
    "span.row",
    t("{n} series", { n: basket.get().length }),
    button("plain", t("Empty the basket"), () => (basket.set([]), redraw())),
  );
  return fill(
    main,
    sheet(
      t("Basket"),
      "",
      card(t("Period, step, unit and format"), settings),
      progress,
      card(
        title,
        shown(() => rows(0)),
      ),
    ),
  );
}

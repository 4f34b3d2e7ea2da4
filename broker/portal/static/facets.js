// The filters of a search, each with its counts.
import { button, check, field, h } from "./dom.js";
import { capital, country, number, step, t } from "./language.js";
import { listed, toggled } from "./route.js";

const today = (days) => new Date(Date.now() + days * 864e5).toISOString().slice(0, 10);

function menu(name, title, chosen, ...content) {
  const ontoggle = ({ target }) =>
    target.open && target.parentNode?.querySelectorAll("[open]").forEach((each) => (each.open = each === target));
  const onkeydown = ({ key, currentTarget }) =>
    key === "Escape" && ((currentTarget.open = false), currentTarget.firstChild.focus());
  const summary = h(`summary.chip${chosen ? ".on" : ""}`, { id: `facet-${name}` }, title, chosen && h("b", chosen));
  return h("details", { "data-name": name, ontoggle, onkeydown }, summary, h(".menu", content));
}

function choices(name, title, found, state, change) {
  const chosen = listed(state[name]);
  const words = (each) =>
    each.region
      ? country(each.region)
      : name === "step"
      ? step(each.value)
      : name === "variable"
      ? capital(each.label)
      : each.label;
  const lost = chosen
    .filter((value) => !found.some((each) => each.value === value))
    .map((value) => ({ value, label: value, count: 0 }));
  const rows = [...found, ...lost].map((each) => {
    const onchange = () => change({ [name]: toggled(chosen, each.value) });
    return check([h("span", words(each)), h("small", number(each.count))], {
      id: `${name}-${each.value}`,
      checked: chosen.includes(each.value),
      onchange,
    });
  });
  return menu(
    name,
    title,
    chosen.length && number(chosen.length),
    rows.length ? rows : h("p.muted", t("Nothing to choose from")),
  );
}

function period(decades, state, change) {
  const most = Math.max(1, ...Object.values(decades));
  const bars = Object.entries(decades).map(([year, n]) => {
    const title = `${year}–${+year + 9}: ${t("{n} station|{n} stations", { n })}`;
    const onclick = () => change({ start: `${year}-01-01`, end: `${+year + 9}-12-31` });
    return button("bar", h("span", year), onclick, {
      id: `decade-${year}`,
      title,
      "aria-label": title,
      style: { "--share": n / most },
    });
  });
  // A year is not whole while it is being typed.
  const date = (name) =>
    h("input", {
      id: `period-${name}`,
      type: "date",
      value: state[name],
      onchange: ({ target }) => target.value.startsWith("0") || change({ [name]: target.value }),
    });
  return menu(
    "period",
    t("Period"),
    (state.start || state.end) && `${state.start?.slice(0, 4) ?? ""}–${state.end?.slice(0, 4) ?? ""}`,
    h(".bars", bars),
    h(".fields", field(t("From"), date("start")), field(t("To"), date("end"))),
    h(
      ".row",
      button("plain", t("Still reporting"), () => change({ start: today(-30), end: "" }), { id: "period-now" }),
      button("plain", t("Any time"), () => change({ start: "", end: "" }), { id: "period-any" }),
    ),
  );
}

export function facets(found, state, change) {
  const titles = { variable: t("Variable"), country: t("Country"), source: t("Provider"), step: t("Step") };
  const removable = (name, title) => state[name] && button("chip.on", `${title} ×`, () => change({ [name]: "" }));
  return [
    Object.entries(titles).map(([name, title]) => choices(name, title, found.facets[name], state, change)),
    period(found.decades, state, change),
    removable("bbox", t("Box")),
    removable("basin", t("Basin")),
  ];
}

/** The same search as the terms of a view. */
export function viewTerms(state, basin) {
  const lists = ["variable", "country", "source", "step", "bbox"]
    .filter((name) => state[name])
    .map((name) => [name, listed(state[name])]);
  const period = (state.start || state.end) && [state.start || "..", state.end || ".."];
  return Object.fromEntries(
    [...lists, ["text", state.text], ["period", period], ["within", basin]].filter(([, value]) => value),
  );
}

// For an admin: sources and their harvests, and new views.
import { about, api, may, viewAddress } from "./api.js";
import {
  button,
  card,
  check,
  code,
  dialog,
  empty,
  facts,
  field,
  fill,
  form,
  h,
  notice,
  options,
  sheet,
  shown,
  slot,
  table,
} from "./dom.js";
import { followJob, startJob } from "./jobs.js";
import { ago, number, t } from "./language.js";

// The operator's work is not confined to this page's view.
const admin = (path, options) => api(`${about.root}/admin/${path}`, options);
const identifier = () =>
  h("input", { name: "id", required: true, pattern: "[A-Za-z0-9][A-Za-z0-9_.\\-]*", maxlength: 64 });

function health({ health }) {
  const words = {
    whole: t("Healthy"),
    partial: t("Partial"),
    failed: t("Failed"),
    new: t("Never harvested"),
    live: t("Asked live"),
  };
  return h(`span.badge.${health}`, words[health]);
}

export function makeView(terms) {
  const where = about.view ? { ...terms, view: decodeURIComponent(about.view.slice("/view/".length)) } : terms;
  async function act(given) {
    const body = { ...given, ...(Object.keys(where).length && { where }) };
    const made = await admin("views", { body });
    return notice(
      "good",
      t("{n} station|{n} stations", { n: made.stations }),
      ". ",
      h("a", { href: viewAddress(made.id) }, t("Open its portal")),
    );
  }
  dialog(
    t("Make a view"),
    h(
      "p.muted",
      t("It holds what this search finds, now and later."),
      terms.period && ` ${t("Its values are cut to the period.")}`,
    ),
    form(
      t("Make a view"),
      act,
      field(t("Id"), identifier()),
      field(t("Title"), h("input", { name: "title", required: true })),
      field(t("Description"), h("input", { name: "description" })),
      check(t("Private"), { name: "private", value: "true" }),
    ),
  );
}

async function report(id) {
  const source = await admin(`sources/${id}`);
  const changes = source.report && t("{added} added, {changed} changed, {withdrawn} withdrawn", source.report);
  const titles = { problems: t("Problems"), warnings: t("Warnings"), silent: t("Feeds that have stopped") };
  return [
    facts([
      [t("Type"), source.type],
      [t("Address"), source.url],
      [t("Last harvest"), source.report?.finished],
      [t("Changes"), changes],
    ]),
    Object.entries(titles).map(
      ([name, title]) =>
        source[name]?.length && [
          h("h3", `${title} (${number(source.counts[name])})`),
          h(
            "ul",
            source[name].map((each) => h("li", each)),
          ),
        ],
    ),
  ];
}

export function operatorPage(main, { signal }) {
  if (!may("admin"))
    return fill(
      main,
      empty(t("This page is for the operator"), h("p", t("Sign in with a token that has the admin role."))),
    );
  const [sources, variables, running] = [slot(), slot(), h("")];
  const refresh = () => (sources.show(drawSources), variables.show(drawVariables));

  function harvest(source, allow_removals = false) {
    fill(
      running,
      card(
        t("Harvest of {source}", { source }),
        shown(async () => followJob(await startJob("harvest", { source, allow_removals }), signal, { onend: refresh })),
      ),
    );
  }

  function confirmed(title, text, act) {
    const element = dialog(
      title,
      h("p", text),
      form(title, async () => (await act(), element.close())),
    );
  }

  async function drawSources() {
    const found = (await admin("sources")).sources;
    const row = (each) => [
      [h("b", each.id), h("p.muted", each.type, each.private && ` · ${t("Private")}`)],
      [
        health(each),
        each.counts.silent && h("p.muted", t("{n} feed has stopped|{n} feeds have stopped", { n: each.counts.silent })),
      ],
      each.report ? number(each.report.records) : "–",
      each.report ? ago(each.report.finished) : "–",
      h(
        ".row",
        each.health !== "live" && button("tool", t("Harvest"), () => harvest(each.id)),
        button("tool", t("Report"), () =>
          dialog(
            each.id,
            shown(() => report(each.id)),
          ),
        ),
        button("tool", t("Remove"), () =>
          confirmed(t("Remove"), t("Remove {id} and its records?", each), () =>
            admin(`sources/${each.id}`, { method: "DELETE" }).then(refresh),
          ),
        ),
      ),
    ];
    const held = found
      .filter((each) => each.report?.held)
      .map(({ id, report: { held } }) => {
        const text = t("{id} no longer lists {n} of its records. They are kept until you decide.", { id, n: held });
        return notice(
          "warn",
          text,
          " ",
          button("tool", t("Withdraw them"), () => confirmed(t("Withdraw them"), text, () => harvest(id, true))),
        );
      });
    return [
      held,
      found.length
        ? table([t("Source"), t("Health"), t("Records"), t("Last harvest"), ""], found.map(row))
        : empty(t("There is no source yet")),
    ];
  }

  async function drawVariables() {
    const found = (await admin("unmatched")).variables;
    if (!found.length) return h("p.muted", t("Every variable has a concept."));
    const rows = found.map((each) => [each.source, each.name, each.code, each.unit, number(each.series)]);
    return [
      table([t("Source"), t("Their name"), t("Code"), t("Unit"), t("Series")], rows),
      h("p.muted", t("To give one a concept:")),
      code("hydrobroker source set SOURCE --set 'concept=CODE:river discharge'"),
    ];
  }

  async function adding() {
    const { presets, types } = await admin("presets");
    const terms = h("span");
    const choice = h(
      "select",
      { name: "kind", required: true },
      h("option", { value: "" }),
      h(
        "optgroup",
        { label: t("Presets") },
        options(Object.entries(presets).map(([name, each]) => [`preset ${name}`, each.title])),
      ),
      h("optgroup", { label: t("Other services") }, options(types.map((name) => [`type ${name}`, name]))),
    );
    const [id, url] = [identifier(), h("input", { name: "url" })];
    choice.onchange = () => {
      const [kind, name] = choice.value.split(" ");
      const preset = kind === "preset" ? presets[name] : undefined;
      fill(terms, preset?.settings.licence);
      url.placeholder = preset?.url ?? "";
      if (preset && (!id.value || id.value in presets)) id.value = name;
    };
    async function act(given) {
      const pairs = given.settings
        .split("\n")
        .filter((line) => line.trim())
        .map((line) =>
          line
            .split(/=(.*)/)
            .slice(0, 2)
            .map((each) => each.trim()),
        );
      const [kind, name] = given.kind.split(" ");
      const added = await admin("sources", {
        body: {
          id: given.id,
          [kind]: name,
          url: given.url,
          private: Boolean(given.private),
          settings: Object.fromEntries(pairs.map(([key, value = ""]) => [key, value])),
        },
      });
      refresh();
      if (added.health !== "live") harvest(added.id);
    }
    return form(
      t("Add and harvest"),
      act,
      field(t("Service"), choice, terms),
      field(t("Id"), id),
      field(t("Address"), url, t("A preset has its own.")),
      field(
        t("Settings"),
        h("textarea", { name: "settings", rows: 2, placeholder: "stations=K447001001" }),
        t("One on each line."),
      ),
      check(t("Private"), { name: "private" }),
    );
  }

  refresh();
  return fill(
    main,
    sheet(
      t("Operator"),
      t("To make a view, search for what it should hold."),
      card(t("Sources"), sources),
      running,
      card(t("Add a source"), shown(adding)),
      card(t("Unmatched variables"), variables),
    ),
  );
}

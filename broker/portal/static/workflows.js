// What can be run, each with a form that is made from its inputs.
import { api, kept, may } from "./api.js";
import { card, check, empty, field, fill, form, h, notice, sheet, shown, table } from "./dom.js";
import { followJob, startJob, statusBadge } from "./jobs.js";
import { ago, capital, t } from "./language.js";
import { link } from "./route.js";

const started = kept("jobs", []); // those of a caller with no token cannot be listed

function input(name, { title, minOccurs, schema }) {
  const label = capital(name.replaceAll("_", " "));
  if (schema.type === "boolean")
    return check(title || label, { name, value: "true", checked: schema.default === true });
  const named = { date: "date", email: "email", callback: "url" }[name];
  const type = schema.contentEncoding ? "file" : ["integer", "number"].includes(schema.type) ? "number" : named;
  const attributes = {
    name,
    type,
    required: minOccurs > 0,
    step: schema.type === "number" && "any",
    placeholder: schema.default,
  };
  return field([label, minOccurs > 0 && " *"], h("input", attributes), title !== name && title);
}

function encoded(file) {
  return new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: () => reject(reader.error) });
    reader.onload = () => resolve({ value: reader.result.split("base64,")[1] ?? "", encoding: "base64" });
    reader.readAsDataURL(file);
  });
}

export function processForm({ inputs }, start) {
  async function run(given) {
    const sent = {};
    for (const [name, { schema }] of Object.entries(inputs)) {
      const value = given[name];
      if (schema.type === "boolean") sent[name] = Boolean(value);
      else if (value instanceof File ? value.name : value)
        sent[name] = value instanceof File ? await encoded(value) : value;
    }
    const id = await start(sent);
    started.set([id, ...started.get()].slice(0, 10));
    location.assign(link(`jobs/${id}`));
  }
  return form(
    t("Run"),
    run,
    Object.entries(inputs).map(([name, each]) => input(name, each)),
  );
}

async function recentJobs() {
  const listed = (await api("oapi/jobs", { parameters: { limit: 30 } })).jobs;
  const own = listed.length
    ? []
    : await Promise.all(started.get().map((id) => api(`oapi/jobs/${id}`).catch(() => null)));
  started.set(started.get().filter((id, at) => listed.length || own[at]));
  const rows = [...listed, ...own.filter(Boolean)].map((job) => [
    h("a", { href: link(`jobs/${job.jobID}`) }, job.processID),
    statusBadge(job),
    ago(job.created),
  ]);
  return rows.length && card(t("Recent runs"), table([t("Workflow"), t("Status"), t("Started")], rows));
}

async function catalogue() {
  const { processes } = await api("oapi/processes");
  const tiles = (wanted) => {
    const own = processes.filter((each) => each.keywords.includes("workflow") === wanted);
    return (
      own.length &&
      h(
        ".tiles",
        own.map(({ id, title }) => h("a.tile", { href: link(`workflows/${id}`) }, h("b", id), h("span", title))),
      )
    );
  };
  return [
    tiles(true) || card("", empty(t("No workflow is open to you"))),
    !may("run") && notice("info", t("Sign in with a token to run more workflows.")),
    h("h2", t("Single steps")),
    tiles(false),
  ];
}

const back = () => h("a.back", { href: link("workflows") }, `← ${t("Workflows")}`);

/** The broker reads the WSDL, so the browser asks no other host. */
function remoteForm() {
  const below = h("div");
  async function load({ wsdl }) {
    const process = await api("oapi/processes/remote", { parameters: { wsdl } });
    const prefixed = (inputs) => Object.entries(inputs).map(([name, value]) => [`inputs.${name}`, value]);
    const start = (inputs) => startJob("remote", { wsdl, ...Object.fromEntries(prefixed(inputs)) });
    for (const each of Object.values(process.inputs)) delete each.schema.contentEncoding; // a file goes by its address
    fill(below, card(process.title, processForm(process, start)));
  }
  const address = field("WSDL", h("input", { name: "wsdl", type: "url", required: true }));
  return [card("", form(t("Show its form"), load, address)), below];
}

export function workflowsPage(main, { id }) {
  if (!id)
    return fill(
      main,
      sheet(
        t("Workflows"),
        t("They run on the broker, and go on after you close this page."),
        shown(catalogue),
        shown(recentJobs),
      ),
    );
  return fill(
    main,
    shown(async () => {
      const process = await api(`oapi/processes/${id}`);
      return sheet(
        [back(), process.id],
        process.title,
        id === "remote"
          ? remoteForm()
          : card(
              "",
              processForm(process, (inputs) => startJob(id, inputs)),
            ),
      );
    }),
  );
}

export function jobPage(main, { id, signal }) {
  const name = h("span");
  fill(main, sheet([back(), name], "", card("", followJob(id, signal, { onjob: (job) => fill(name, job.processID) }))));
}

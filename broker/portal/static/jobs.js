// A job as it runs, and its results.
import { api, request, withToken } from "./api.js";
import { button, facts, fill, h, loading, notice, shown } from "./dom.js";
import { number, t } from "./language.js";

export async function startJob(process, inputs) {
  const options = { body: { inputs }, headers: { Prefer: "respond-async" } };
  return (await api(`oapi/processes/${process}/execution`, options)).jobID;
}

export function statusBadge({ status, paused }) {
  const words = {
    accepted: t("Waiting"),
    running: t("Running"),
    successful: t("Done"),
    failed: t("Failed"),
    dismissed: t("Cancelled"),
  };
  return h(
    `span.badge.${{ successful: "whole", failed: "failed", dismissed: "" }[status] ?? "live"}`,
    paused ? t("Paused") : words[status],
  );
}

/** The log tells when each step starts and ends. Its other lines are notes. */
function steps(log, ended) {
  const found = [];
  for (const { text } of log) {
    const [, name, line, event] = /^(.*) \(line (\d+)\) (has started|is done|failed)/.exec(text) ?? [];
    const step = found.findLast((each) => each.name === name && each.line === line && each.state === "running");
    if (event === "has started") found.push({ name, line, state: "running" });
    else if (step) step.state = event === "is done" ? "done" : "failed";
    else if (!/^(succeeded|failed|cancelled|paused|resumed)/.test(text)) found.push({ name: text, state: "note" });
  }
  const item = ({ name, state }) =>
    h(`li.${ended && state === "running" ? "stopped" : state}`, state === "note" ? name : name.replaceAll("-", " "));
  return found.length && h("ol.steps", found.map(item));
}

async function picture(href, name) {
  const source = URL.createObjectURL(await (await request(href)).blob());
  return h("img.picture", { src: source, alt: name, onload: () => URL.revokeObjectURL(source) });
}

function results(outputs) {
  const given = Object.entries(outputs).filter(([, value]) => value !== "");
  const [files, texts] = [
    given.filter(([, value]) => value?.href),
    given.filter(([name, value]) => !value?.href && name !== "missing"),
  ];
  const word = (value) =>
    `${value}`.length < 16 && /^-?([1-9]\d*|0)(\.\d+)?$/.test(value) ? number(+value) : `${value}`.slice(0, 2000);
  return [
    outputs.missing && notice("warn", t("These results are not complete:"), " ", outputs.missing),
    h(
      "p.row",
      files.map(([, { href }]) => h("a.button", { href: withToken(href), download: true }, href.split("/").at(-1))),
    ),
    facts(texts.map(([name, value]) => [name.replaceAll("_", " "), word(value)])),
    files.filter(([, { type }]) => type === "image/png").map(([name, { href }]) => shown(() => picture(href, name))),
  ];
}

/** It looks less and less often, until the job ends or the page is left. */
export function followJob(id, signal, { onresults, onend, ongone, onjob } = {}) {
  const [head, progress, trouble, list, outcome] = [
    h(".row"),
    h("progress", { max: 100, "aria-label": t("Progress") }),
    h(""),
    h(""),
    h(""),
  ];
  const element = h(".job", head, progress, trouble, h(".outcome", outcome, list));
  let [rest, timer, drawn] = [100];

  async function steer(path, method) {
    await api(`oapi/jobs/${id}${path}`, { method }).then(look, (error) => fill(trouble, notice("bad", error.message)));
  }

  async function look() {
    clearTimeout(timer);
    try {
      const job = await api(`oapi/jobs/${id}`, { signal });
      const ended = !["accepted", "running"].includes(job.status);
      const pause = button("tool", job.paused ? t("Resume") : t("Pause"), () =>
        steer(job.paused ? "/resume" : "/pause", "POST"),
      );
      const controls = !ended && [pause, button("tool", t("Cancel"), () => steer("", "DELETE"))];
      if (drawn !== (drawn = `${job.status} ${job.paused}`)) fill(head, statusBadge(job), controls);
      Object.assign(progress, { value: job.progress, hidden: ended });
      fill(trouble, job.status === "failed" && notice("bad", job.message));
      fill(list, steps(job.log, ended));
      onjob?.(job);
      if (job.status === "successful") {
        const outputs = await api(`oapi/jobs/${id}/results`, { signal });
        fill(outcome, results(outputs));
        onresults?.(outputs);
      }
      if (ended) return onend?.(job);
    } catch (error) {
      if (signal.aborted) return;
      fill(trouble, notice("bad", error.message));
      if (error.status < 500) return fill(head), (progress.hidden = true), ongone?.();
    }
    clearTimeout(timer);
    timer = setTimeout(() => element.isConnected && look(), (rest = Math.min(rest * 1.2, 3000)));
  }

  fill(head, loading());
  look();
  return element;
}

// Keeps the page current.

import { ask, badge, byId, number, percent, soft, table, when } from "./page.js";
import { setUpAcknowledging, showSources, summary } from "./sources.js";
import { setUpTrial } from "./trial.js";

const REFRESH_MS = 3000;
let cached = {};
let drawn;

async function refresh() {
  try {
    const [info, shift] = await Promise.all([ask("v1/info"), ask("v1/shift")]);
    showSummary(shift.state, summary(shift));
    byId("served").textContent = `bundle ${info.bundle} · ${info.detector} · on ${info.device}`;
    byId("promise").textContent = info.promise_text;
    const logged = shift.state === "unknown" ? [] : [flagHistory(), ask("v1/decisions?count=8")];
    const [history, decisions] = (await Promise.allSettled(logged)).map(({ value }) => value);
    const picture = JSON.stringify([shift, history, decisions]);
    if (picture === drawn) return; // redrawing would take the focus from a button
    drawn = picture;
    showSources(shift, history, 1 - info.promise.keep);
    showDecisions(decisions);
    showAcknowledged(shift.acknowledged);
  } catch (error) {
    showSummary("unknown", `The service does not answer, so this page is out of date (${error.message}).`);
  }
}

/** A long range reads many rows, and changes slowly. */
async function flagHistory() {
  const minutes = Number(byId("range").value);
  if (minutes <= 60 || minutes !== cached.minutes || Date.now() > cached.until) {
    cached = { minutes, until: Date.now() + 60_000, history: await ask(`v1/history?minutes=${minutes}`) };
  }
  return cached.history;
}

function showSummary(state, words) {
  const banner = byId("summary");
  banner.className = state;
  if (banner.textContent !== words) banner.textContent = words; // a screen reader speaks each change
  document.title = state === "alarm" ? "Alarm · oodgate" : "oodgate";
}

function showDecisions(decisions) {
  const rows = decisions?.map((d) => [
    when(d.time),
    d.source,
    d.label,
    d.confidence === null ? "" : percent(d.confidence),
    d.flagged ? badge("flagged", `Flagged: ${d.reason}`) : badge("accepted", "Accepted"),
    number(d.score),
    number(d.p_value),
  ]);
  const titles = ["Time", "Source", "Class", "Confidence", "Verdict", "Score", "p-value"];
  byId("decisions").replaceChildren(
    rows?.length ? table(titles, rows) : soft(rows ? "None yet." : "The log cannot be read."),
  );
}

function showAcknowledged(alarms) {
  const rows = alarms.map((a) => [a.source, when(a.since), a.witness, when(a.acknowledged), a.operator, a.note]);
  byId("acknowledged").parentElement.hidden = !rows.length;
  byId("acknowledged").replaceChildren(table(["Source", "Since", "Moved", "Acknowledged", "By", "Note"], rows));
}

async function keepCurrent() {
  await refresh();
  setTimeout(keepCurrent, REFRESH_MS);
}

byId("range").onchange = refresh;
setUpTrial(refresh);
setUpAcknowledging(refresh);
keepCurrent();

// Whether the predictions for each source can be relied on now, as a state and a sentence.

import { count, counted, listed, percent, sum, timestamp } from "./format.js";
import * as queries from "./queries.js";
import { site } from "./site.js";

/** The source under which images are tried. It raises no alarm, and is left out of the overview. */
export const TRIALS = "console";

const TONES = ["good", "neutral", "caution", "bad"];
const MIN_CASES = 10;
// These two are the defaults of the Prometheus rules OodgateHighFlagRate and OodgateManyRefusals.
const FLAG_RATE_TIMES_PROMISED = 3;
const REFUSED_SHARE = 0.1;

export const severity = (tone) => TONES.indexOf(tone);

/** Return each of a model's sources, worst first, with its `tone`, `label` and `sentence`. */
export function assessSources(model) {
  const evidence = {
    info: queries.info(model.name),
    traffic: queries.traffic(model.name, queries.DAY_MINUTES),
    performance: queries.performance(model.name),
    refusals: queries.refusals(model.name, queries.DAY_MINUTES),
  };
  const statuses = new Map(model.shift.sources.map((status) => [status.source, status]));
  // A source whose files are all refused has no place in the shift alarm.
  for (const { source } of evidence.refusals.value ?? []) {
    if (!statuses.has(source)) statuses.set(source, { source, state: "idle" });
  }
  statuses.delete(TRIALS);
  const assessed = [...statuses.values()].map((status) => {
    const day = lastDay(status.source, evidence);
    const cautions = [...findCautions(status, day, evidence.info.value, model.shift.acknowledged)];
    const [tone, label, sentence] = assess(status, cautions, evidence);
    return { model, status, day, cautions, tone, label, sentence };
  });
  const worstFirst = assessed.toSorted((a, b) => severity(b.tone) - severity(a.tone) || b.cautions.length - a.cautions.length);
  return site.stale ? worstFirst.map(asStale) : worstFirst;
}

function lastDay(source, { traffic, refusals }) {
  const counts = countsOf(traffic.value, source);
  const refused = (refusals.value ?? []).filter((row) => row.source === source);
  return { images: sum(counts?.images ?? []), flagged: sum(counts?.flagged ?? []), refused: sum(refused.map((row) => row.count)) };
}

export const countsOf = (history, source) => (history && Object.hasOwn(history.sources, source) ? history.sources[source] : null);

function assess(status, cautions, evidence) {
  if (status.alarm) return ["bad", "Alarm", "Do not rely on its predictions. Its images have changed, so each is held for review."];
  if (site.modelFailed) return ["bad", "Not judged", "A model has failed, so its images may get no verdict."];
  if (status.state === "unknown") return ["caution", "Unknown", "The decision log is down, so a shift would go unseen."];
  const replies = Object.values(evidence);
  if (replies.some(({ error }) => error)) return ["caution", "Unknown", "It has no shift alarm, but its figures cannot be read."];
  if (replies.some(({ value }) => !value)) return ["neutral", "Checking", "Reading its figures…"];
  const { alarms } = evidence.performance.value;
  const misses = alarms.length && status.state === "quiet" ? `Over all sources together, the model misses ${quotedLabels(alarms)} too often.` : "";
  if (cautions.length) return ["caution", "Caution", [...cautions, misses].join(" ").trim()];
  if (misses) return ["caution", "Caution", `Its own images show no shift. ${misses}`];
  if (status.state === "idle") return ["neutral", "Idle", "It has sent no case for a day, so there is nothing to go by."];
  if (status.cases < MIN_CASES) return ["neutral", "Too early", `${counted(status.cases, "case")} cannot yet show whether its images are as usual.`];
  return ["good", "No alarm", "Its accepted predictions can be relied on: its images show no shift."];
}

/** Yield a sentence on each thing that is wrong with the source itself. `info` is undefined until it has been read. */
function* findCautions(status, { images, flagged, refused }, info, endedAlarms) {
  if (status.may_be_unfit) yield "Its bundle may be unfit for use: the model did worse on the images that it was recalibrated on.";
  const isUnproven = ({ source, acknowledged }) => source === status.source && Date.parse(acknowledged) > Date.parse(status.last_case);
  if (status.state === "quiet" && endedAlarms.some(isUnproven)) {
    yield "Its alarm has been acknowledged, but no case has come since to show that the cause is gone.";
  }
  const promised = info && 1 - info.promise.keep;
  if (info && images && lowerBound(flagged, images) > FLAG_RATE_TIMES_PROMISED * promised) {
    yield `In the last day ${percent(flagged / images)} of its images were flagged, against at most ${percent(promised)} of normal ones.`;
  }
  if (refused > REFUSED_SHARE * (images + refused)) {
    yield `In the last day ${count(refused)} of its ${counted(images + refused, "file")} got no verdict.`;
  }
  if (status.drift) yield "Its images are drifting, so check its audited cases.";
  if (status.uncounted_images >= MIN_CASES) yield "Many of its images are not counted, so a shift could go unseen.";
}

/** Return Wilson's lower bound on a share, at 97.5% confidence, so that a few unlucky images are no cause. */
function lowerBound(hits, total, z = 1.96) {
  return (hits + z ** 2 / 2 - z * Math.sqrt(hits * (1 - hits / total) + z ** 2 / 4)) / (total + z ** 2);
}

/** Return a model's open performance alarms. */
export const missedClasses = (model) => queries.performance(model.name).value?.alarms ?? [];

const quotedLabels = (alarms) => listed([...new Set(alarms.map(({ label }) => `“${label}”`))]);

const asStale = (source) => ({
  ...source,
  tone: "neutral",
  label: "Stale",
  sentence: `Its state now is not known. At ${timestamp(site.answered)} it was “${source.label}”.`,
});

/** Return the tone and the sentence that sum up all the models, given their assessed sources. */
export function headline(sources) {
  const several = site.models.length > 1;
  const names = (chosen) => listed(chosen.map(({ model, status }) => (several ? `${status.source} (${model.name})` : status.source)));
  const alarmed = sources.filter(({ status }) => status.alarm);
  const doubtful = sources.filter(({ tone }) => tone === "caution");
  const missing = site.models.flatMap((model) => {
    const classes = quotedLabels(missedClasses(model));
    return classes ? `${several ? `The model ${model.name}` : "The model"} misses ${classes} too often.` : [];
  });
  if (site.stale) return ["neutral", "Whether the predictions can be relied on now is not known."];
  if (alarmed.length) return ["bad", `Do not trust the model on ${names(alarmed)}: the images have changed.`];
  if (site.modelFailed) return ["bad", "A model has failed, so images get no verdict."];
  if (missing.length) return ["bad", missing.join(" ")];
  if (site.models.some(({ shift }) => shift.state === "unknown")) {
    return ["caution", "The decision log is down, so a shift would go unseen. Each image is still judged."];
  }
  if (doubtful.length) return ["caution", `There is no alarm, but take care with ${names(doubtful)}.`];
  if (site.models.some(({ shift }) => shift.warnings.length)) return ["caution", "No source shows a shift, but one could go unseen."];
  if (sources.some(({ label }) => label === "Checking")) return ["neutral", "Reading the sources' figures…"];
  if (sources.some(({ tone }) => tone === "good")) return ["good", "No source shows a shift."];
  return ["neutral", "Too few cases have come in the last day to go by."];
}

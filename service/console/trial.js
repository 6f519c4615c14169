// "Try an image": send one file, and show its verdict and its heat map.

import { ask, badge, byId, html, number, percent, request, soft, witness } from "./page.js";
import { placeAmong } from "./plots.js";

// All trials are one case, so that trying odd images raises no alarm.
const HEADERS = { "X-Source": "console", "X-Case": "console" };
let latest;

export function setUpTrial(afterVerdict) {
  const [drop, input] = [byId("drop"), byId("file")];
  const send = (file) => file && judge(file).then(afterVerdict);
  input.onchange = () => {
    send(input.files[0]);
    input.value = "";
  };
  // On the whole page: a near miss would otherwise open the image in the console's place.
  document.ondragover = (event) => {
    event.preventDefault();
    drop.classList.add("over");
  };
  document.ondragleave = () => drop.classList.remove("over");
  document.ondrop = (event) => {
    event.preventDefault();
    drop.classList.remove("over");
    send(event.dataTransfer.files[0]);
  };
}

async function judge(file) {
  latest = file;
  byId("result").replaceChildren(soft("Judging…"));
  let view;
  try {
    const verdict = await ask("v1/predict", { method: "POST", body: file, headers: HEADERS });
    view = describe(await picture(file), verdict, (await ask("v1/calibration")).scores);
  } catch (error) {
    view = html("p", { class: "notice unknown" }, `Not judged: ${error.message}`);
  }
  if (file === latest) byId("result").replaceChildren(view);
}

function describe(figure, { prediction, ood }, scores) {
  const tone = ood.flagged ? "flagged" : "accepted";
  const warning = prediction ? "Flagged: do not rely on the class" : "Flagged: unlike the usual scans";
  const words = html(
    "div",
    {},
    badge(tone, ood.flagged ? warning : "Accepted: like the validated images"),
    prediction && html("h3", {}, answer(prediction)),
    ood.flagged && soft(`Reason: ${witness(ood.reason)}`),
    soft(`p-value ${number(ood.p_value)}${ood.certified ? "" : ", threshold not certified"}`),
  );
  return html(
    "div",
    { class: tone },
    html("div", { class: "verdict" }, figure, words),
    placeAmong(scores, ood),
    soft(`The bars are the scores of ${scores.length.toLocaleString("en")} normal images. Higher is stranger.`),
  );
}

const answer = ({ findings, label, confidence }) =>
  findings ? findings.join(", ") || "no finding" : `${label}, ${percent(confidence)}`;

/** The heat map, or the file itself if the bundle gives none. */
async function picture(file) {
  try {
    const reply = await request("v1/explain?format=png", { method: "POST", body: file });
    const quiet = Number(reply.headers.get("X-Peak-Heat")) < 0.5;
    const caption = quiet ? "No one place stands out" : `Strangest at ${reply.headers.get("X-Peak")}`;
    const image = preview(await reply.blob(), "The image, with its strange places in red");
    return html("figure", {}, image, html("figcaption", { class: "soft" }, caption));
  } catch {
    return html("figure", {}, preview(file, "The image that was judged"));
  }
}

function preview(blob, alt) {
  const image = html("img", { src: URL.createObjectURL(blob), alt });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {
    image.onload();
    image.remove(); // browsers cannot show DICOM or TIFF
  };
  return image;
}

// "Try an image": send one file, and show its verdict.

import { ask, badge, byId, html, number, percent, soft, witness } from "./page.js";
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
    view = describe(file, verdict, (await ask("v1/calibration")).scores);
  } catch (error) {
    view = html("p", { class: "notice unknown" }, `Not judged: ${error.message}`);
  }
  if (file === latest) byId("result").replaceChildren(view);
}

function describe(file, { prediction, ood }, scores) {
  const tone = ood.flagged ? "flagged" : "accepted";
  const answer = prediction.findings
    ? prediction.findings.join(", ") || "no finding"
    : `${prediction.label}, ${percent(prediction.confidence)}`;
  const words = html(
    "div",
    {},
    badge(tone, ood.flagged ? "Flagged: do not rely on the class" : "Accepted: like the validated images"),
    html("h3", {}, answer),
    ood.flagged && soft(`Reason: ${witness(ood.reason)}`),
    soft(`p-value ${number(ood.p_value)}${ood.certified ? "" : ", threshold not certified"}`),
  );
  return html(
    "div",
    { class: tone },
    html("div", { class: "verdict" }, preview(file), words),
    placeAmong(scores, ood),
    soft(`The bars are the scores of ${scores.length.toLocaleString("en")} normal images. Higher is stranger.`),
  );
}

function preview(file) {
  const image = html("img", { src: URL.createObjectURL(file), alt: "The image that was judged" });
  image.onload = () => URL.revokeObjectURL(image.src);
  image.onerror = () => {
    image.onload();
    image.remove(); // browsers cannot show DICOM or TIFF
  };
  return image;
}
